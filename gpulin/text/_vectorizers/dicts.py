"""Features from dicts."""

from typing import Any, Self

import numpy as np
from sklearn import feature_extraction
from sklearn.exceptions import NotFittedError

from gpulin import _validation as rules
from gpulin._arrays import Backend, CsrParts, csr_output
from gpulin._state import Stateful
from gpulin.text._counting import dicts
from gpulin.text._matrices import sparse_stays_sparse
from gpulin.text._vectorizers.output import HASHED_WIDTH, open_device, output_dtype


@sparse_stays_sparse
class DictVectorizer(Stateful, feature_extraction.DictVectorizer):
    """Turn dicts into rows: a number or boolean is one feature, and so is each string value.

    It gives the same matrix as scikit-learn's `DictVectorizer`, in float32 by default.

    Parameters
    ----------
    dtype : NumPy type, default=np.float32
        The type of the matrix's values. On a GPU it must be float32 or float64.
    separator : str, default="="
        What joins a key and its string value in a feature's name.
    sparse : bool, default=True
        Return CSR. False returns a dense array, on the same device.
    sort : bool, default=True
        Number the features in the order of their names. False keeps the order in which they came.
    device : "cpu", "auto", "cuda" or "cuda:N", default="cpu"
        Where the matrix goes: SciPy's CSR on the CPU, or CuPy's on a GPU. "auto" is "cpu".

    Attributes
    ----------
    feature_names_ : list
        The features' names, in order.
    vocabulary_ : dict
        The number of each name's feature.

    Examples
    --------
    >>> from gpulin.text import DictVectorizer
    >>> vectorizer = DictVectorizer(sparse=False)
    >>> vectorizer.fit_transform([{"genre": "noir", "stars": 4}, {"genre": "farce"}]).tolist()
    [[0.0, 1.0, 4.0], [1.0, 0.0, 0.0]]
    >>> vectorizer.feature_names_
    ['genre=farce', 'genre=noir', 'stars']
    """

    def __init__(
        self,
        *,
        dtype: Any = np.float32,
        separator: str = "=",
        sparse: bool = True,
        sort: bool = True,
        device: str = "cpu",
    ) -> None:
        super().__init__(dtype=dtype, separator=separator, sparse=sparse, sort=sort)
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the names of the features from an iterable of dicts."""
        self._fit(X, self._open(fitting=True)[1])
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn the names of the features, and return a row for each dict."""
        backend, dtype = self._open(fitting=True)
        return self._place(self._fit(X, dtype), backend)

    def transform(self, X: Any) -> Any:
        """Return a row for each dict. New names are ignored."""
        if not hasattr(self, "vocabulary_"):
            raise NotFittedError("This DictVectorizer is not fitted yet. Call fit first.")
        backend, dtype = self._open(fitting=False)
        return self._place(dicts.look_up(X, self.vocabulary_, self.separator, dtype), backend)

    def _open(self, *, fitting: bool) -> tuple[Backend, np.dtype]:
        backend = open_device(self, fitting=fitting)
        return backend, output_dtype(self.dtype, backend, weighted=False)

    def _fit(self, rows: Any, dtype: np.dtype) -> CsrParts:
        self._validate_params()
        with self._draft() as draft:
            parts, names = dicts.learn(rows, self.separator, dtype, self.sort)
            draft.feature_names_ = names
            draft.vocabulary_ = dict(zip(names, range(len(names)), strict=True))
        return parts

    def _place(self, parts: CsrParts, backend: Backend) -> Any:
        matrix = csr_output(parts, backend)
        if self.sparse:
            return matrix
        with backend.active():
            return matrix.toarray()


class FeatureHasher(
    Stateful,
    feature_extraction.FeatureHasher,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Turn dicts, pairs or strings into rows, in features that a hash picks.

    It gives the same matrix as scikit-learn's `FeatureHasher`, in float32 by default. It needs no
    fitting, so its memory is fixed however many names come, and its features have no names.

    Parameters
    ----------
    n_features : int, default=2**20
        The number of features that names are hashed to. With fewer, more names share one.
    input_type : "dict", "pair" or "string", default="dict"
        What a row is: a dict from names to numbers or strings, an iterable of such pairs, or an
        iterable of names, each of which counts 1.
    dtype : NumPy type, default=np.float32
        The type of the matrix's values. On a GPU it must be float32 or float64.
    alternate_sign : bool, default=True
        Let the hash give each name a sign too, so that collisions tend to cancel. Naive Bayes and
        `NBSVM` refuse negative values, and need False.
    device : "cpu", "auto", "cuda" or "cuda:N", default="cpu"
        Where the matrix goes: SciPy's CSR on the CPU, or CuPy's on a GPU. "auto" is "cpu".

    Examples
    --------
    >>> from gpulin.text import FeatureHasher
    >>> X = FeatureHasher(1024, alternate_sign=False).transform([{"genre": "noir", "stars": 4}])
    >>> X.shape, sorted(X.data.tolist())
    ((1, 1024), [1.0, 4.0])
    """

    def __init__(
        self,
        n_features: int = 2**20,
        *,
        input_type: str = "dict",
        dtype: Any = np.float32,
        alternate_sign: bool = True,
        device: str = "cpu",
    ) -> None:
        rules.store_arguments(locals())

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Check the settings. No row is read."""
        output_dtype(self.dtype, open_device(self, fitting=True), weighted=False)
        return super().fit(X, y)

    def transform(self, raw_X: Any) -> Any:
        """Return a canonical CSR matrix with a row for each dict or iterable."""
        rules.require("n_features", self.n_features, HASHED_WIDTH)
        backend = open_device(self, fitting=False)
        output_dtype(self.dtype, backend, weighted=False)
        X = super().transform(dicts.each_dict(raw_X) if self.input_type == "dict" else raw_X)
        return csr_output(CsrParts(X.data, X.indices, X.indptr, X.shape, True), backend)
