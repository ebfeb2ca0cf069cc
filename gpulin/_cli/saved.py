"""A model as the commands see it."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from gpulin._arrays import to_numpy
from gpulin._cli.data import Source, name_of

CHUNK_ROWS = 10_000
# As a separator, it only makes every row's labels a list.
_NEVER_SPLITS = "\0\0"


class SavedModel:
    """`train` adds `label_names_` and `reader_options_`, which other models may lack."""

    def __init__(self, model: Any, path: str) -> None:
        self.model, self.steps = model, _flatten(model)
        self.final = self.steps[-1]
        if not hasattr(self.final, "predict"):
            raise ValueError(f"{path} holds a {type(self.final).__name__}, which does not predict.")
        check_is_fitted(self.final, msg=f"{path} holds a model that was never trained.")
        first = _flatten(getattr(self.steps[0], "estimator_", self.steps[0]))[0]
        if get_tags(first).input_tags.dict or getattr(first, "input", "content") != "content":
            raise ValueError(f"{path} takes dicts or files, which only Python can give it.")
        self.takes_text = get_tags(first).input_tags.string
        self.multilabel = getattr(self.final, "_multilabel", False)
        classes = np.asarray(getattr(self.final, "classes_", [])).tolist()
        self.names: list[str] = list(map(name_of, getattr(model, "label_names_", classes)))
        self._defaults = dict(getattr(model, "reader_options_", {}))
        choices, letters = " ,|;" if self.takes_text else ",", "".join(self.names)
        unused = next((x for x in choices if x not in letters), " | ")
        self.separator = self._defaults.get("label_separator", unused)

    def read(
        self, path: str, options: Namespace, *, labelled: bool, chunk_rows: int | None = None
    ) -> Iterator[tuple[Any, Any]]:
        """Chunks of the final step's input, and their labels."""
        source, defaults = Source(path, options), self._defaults
        reading = {"labelled": labelled, "chunk_rows": chunk_rows or CHUNK_ROWS}
        if not self.takes_text:
            if "zero_based" not in defaults and options.zero_based is None:
                warnings.warn(
                    "Indices are taken to start at 1. If not, pass --zero-based.", stacklevel=1
                )
            defaults = {"zero_based": False, "multilabel": self.multilabel} | defaults
            chunks = source.svmlight(defaults, n_features=self.steps[0].n_features_in_, **reading)
        elif source.is_svmlight:
            raise ValueError(
                f"{source.name} looks like svmlight, but the model takes text. If it is text, pass "
                "--format."
            )
        else:
            separator = {"label_separator": _NEVER_SPLITS} if self.multilabel else {}
            chunks = source.documents(separator | defaults, **reading)
        with tqdm(unit=" rows", disable=None, leave=False, delay=1) as bar:
            for X, y in chunks:
                for step in self.steps[:-1]:
                    X = step.transform(X.toarray() if getattr(step, "with_mean", False) else X)
                yield X, y
                bar.update(len(X) if isinstance(X, list) else X.shape[0])

    def predict(self, X: Any) -> list[Any]:
        """For each row a name or, with several labels a row, a list of them."""
        predicted = to_numpy(self.final.predict(X))
        if self.multilabel:
            return [[self.names[i] for i in np.flatnonzero(row)] for row in predicted]
        return list(map(name_of, predicted.tolist()))


def _flatten(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [model]
    return [
        x for _, step in model.steps if step not in (None, "passthrough") for x in _flatten(step)
    ]
