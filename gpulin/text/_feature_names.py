"""The names of the features that a pipeline's transformers make."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.pipeline import Pipeline

from gpulin._state import Stateful

# For a last step: the states of the steps that the names were read from, and those names.
_known: "weakref.WeakKeyDictionary[Any, tuple[list[Any], Any]]"
_known = weakref.WeakKeyDictionary()


def flat_steps(model: Any) -> list[Any]:
    """Those that act in a prediction, which a sampler of imbalanced-learn's does not."""
    if not isinstance(model, Pipeline):
        return [model]
    steps = (x for _, x in model.steps if x not in (None, "passthrough"))
    return [inner for x in steps if not hasattr(x, "fit_resample") for inner in flat_steps(x)]


def all_names(steps: list[Any]) -> Any:
    """They are kept between calls where a refit would show, as it replaces a step's whole state."""
    renaming = _renaming(steps)
    if not renaming or not all(isinstance(step, Stateful) for step in renaming):
        return _read_names(steps)
    states, (before, names) = list(map(vars, renaming)), _known.get(renaming[-1], ([], None))
    if list(map(id, before)) != list(map(id, states)):
        names = _read_names(steps)
        _known[renaming[-1]] = states, names
    return names


def _read_names(steps: list[Any]) -> Any:
    names = None
    for step in steps:
        if not hasattr(step, "get_feature_names_out"):
            raise ValueError(
                f"{type(step).__name__} gives its features no names. Pass feature_names, or "
                "use a vectorizer with a vocabulary."
            )
        names = step.get_feature_names_out(names)
    return names


def _renaming(steps: list[Any]) -> list[Any]:
    return steps[:1] + [x for x in steps[1:] if not isinstance(x, OneToOneFeatureMixin)]


def reads_terms(steps: list[Any]) -> bool:
    """Whether every feature is a term of the text, which `term_names` can then find."""
    renaming = _renaming(steps)
    is_text = len(renaming) == 1 and isinstance(steps[0], CountVectorizer | HashingVectorizer)
    return is_text and steps[0].input == "content"


def term_names(vectorizer: Any, document: Any, columns: Sequence[int]) -> list[str]:
    """From the document's own terms, which are far fewer than a vocabulary's, and undo a hash."""
    terms = list(dict.fromkeys(vectorizer.build_analyzer()(document)))
    if not len(columns):
        return []
    if isinstance(vectorizer, HashingVectorizer):
        hasher = FeatureHasher(vectorizer.n_features, input_type="string")
        encoded = ([x.encode("utf-8", "surrogatepass") if isinstance(x, str) else x] for x in terms)
        places = hasher.transform(encoded).indices.tolist()
    else:
        places = list(map(vectorizer.vocabulary_.get, terms))
    found: dict[int, list[str]] = {column: [] for column in np.asarray(columns).tolist()}
    for place, term in zip(places, terms, strict=True):
        if place in found:
            found[place].append(str(term))
    return [" | ".join(own) or f"x{column}" for column, own in found.items()]
