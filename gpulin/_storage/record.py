"""A model, with what its file says of the data that it was trained on."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from gpulin._storage.files import save_with
from gpulin.text._feature_names import flat_steps


def name_of(label: Any) -> str:
    """1, 1.0 and "1" are one label."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def label_array(labels: Any) -> np.ndarray:
    """Whole numbers become integers, and strings are not padded to the longest."""
    array = np.array(labels, dtype=object if isinstance(labels[0], str) else None)
    whole = array.dtype.kind == "f" and np.abs(array).max() < 2**53 and not (array % 1).any()
    return array.astype(np.int64) if whole else array


class ModelRecord(NamedTuple):
    """A file keeps the later fields among the model's attributes, where `load` gives them."""

    model: Any
    reader_options: dict[str, Any] | None = None
    """Those under which a later file reads as the training file did."""
    label_names: list[str] | None = None
    """With several labels a row, the name of each column of the predictions."""
    positive: str | None = None
    """The name of the class that matters, of two."""

    @classmethod
    def of(cls, model: Any) -> Self:
        """A model that wraps a saved one reads files as that one does."""
        found = ([getattr(x, f"{name}_", None) for x in layers(model)] for name in cls._fields[1:])
        return cls(model, *(next((x for x in own if x is not None), None) for own in found))

    def save(self, path: Any, **more: Any) -> None:
        fields = dict(zip(self._fields[1:], self[1:], strict=True)) | more
        save_with(self.model, path, {f"{name}_": x for name, x in fields.items() if x is not None})

    @property
    def steps(self) -> list[Any]:
        return flat_steps(self.model)

    @property
    def final(self) -> Any:
        return self.steps[-1]

    @property
    def multilabel(self) -> bool:
        return getattr(self.final, "_multilabel", False)

    @property
    def names(self) -> list[str]:
        """Of the classes or labels. A regressor, or a model that is not trained, has none."""
        classes = np.asarray(getattr(self.model, "classes_", [])).tolist()
        return list(map(name_of, classes if self.label_names is None else self.label_names))

    def transform(self, X: Any) -> Any:
        """The final step's input."""
        for step in self.steps[:-1]:
            centres = getattr(step, "with_mean", False) and hasattr(X, "toarray")
            X = step.transform(X.toarray() if centres else X)
        return X


def layers(model: Any) -> list[Any]:
    """A model, the one that it wraps or ends in, and so on. Of an ensemble, its first member."""
    if isinstance(model, FrozenEstimator):
        inner = model.estimator
    elif isinstance(model, Pipeline):
        inner = flat_steps(model)[-1] if flat_steps(model) else None
    elif members := getattr(model, "calibrated_classifiers_", None):
        inner = members[0].estimator
    else:
        inner = getattr(model, "estimator_", None)
    return [model] if inner is None else [model, *layers(inner)]
