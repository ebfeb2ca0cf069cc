"""`save` and `load`."""

import zipfile
import zlib
from typing import Any

from sklearn.base import BaseEstimator

from gpulin import _validation as rules
from gpulin._storage.container import MAX_BYTES, Archive, Malformed, Refused, write_archive
from gpulin._storage.migrations import FORMAT_VERSION
from gpulin._storage.values import Decoder, Encoder

# What contents that pass the checksum, but were not written by `save`, can raise.
_FAULTS = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, RuntimeError, SyntaxError, TypeError),
    *(ValueError, zipfile.BadZipFile, zlib.error),
)


def save(model: Any, path: Any) -> None:
    """Write an estimator, a vectorizer or a pipeline to one file of arrays and JSON.

    Functions and subclasses are refused, since the file holds no code.

    Parameters
    ----------
    model : estimator, transformer or pipeline
        Any of gpulin's. A pipeline may also hold scikit-learn's `StandardScaler`, `MaxAbsScaler`,
        `Normalizer` and `TfidfTransformer`. Its `CalibratedClassifierCV` and `FrozenEstimator` may
        wrap any of these.
    path : str or path
        The file to write. It is replaced in one step, so a failure or a kill leaves any earlier one
        whole.

    Examples
    --------
    >>> import tempfile
    >>> import gpulin
    >>> model = gpulin.LinearSVC().fit([[-1], [1]], ["neg", "pos"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gpulin.save(model, f"{folder}/model.gpulin")
    ...     gpulin.load(f"{folder}/model.gpulin").predict([[2]]).tolist()
    ['pos']
    """
    if not isinstance(model, BaseEstimator):
        raise ValueError(f"The first argument must be a model, not {type(model).__name__}.")
    save_with(model, path, {})


def save_with(model: Any, path: Any, attributes: dict[str, Any]) -> None:
    """The model that `load` returns has these `attributes` too."""
    encoder = Encoder()
    encoded = encoder.encode(model, "the model")
    encoded["object"][2] |= {name: encoder.encode(x, name) for name, x in attributes.items()}
    document = {"format": "gpulin", "version": FORMAT_VERSION, "model": encoded}
    write_archive(path, document, encoder.arrays)


def load(path: Any, *, max_bytes: int = MAX_BYTES) -> Any:
    """Read a file that `save` wrote, on any machine. No code from the file is run.

    A file that is cut short, altered, of a newer format or too large raises `ValueError`.

    Parameters
    ----------
    path : str or path
        The file to read.
    max_bytes : int, default=2**32
        A limit on the size of the file, and of its contents once unpacked.

    Returns
    -------
    estimator, transformer or pipeline
        The model as it was saved.
    """
    rules.require("max_bytes", max_bytes, rules.COUNT)
    with open(path, "rb") as file:
        try:
            return _read_model(Archive(file, max_bytes))
        except Refused as error:
            cause = error
        except _FAULTS as error:
            cause = Malformed(f"its contents are malformed ({error!r:.120})")
    from gpulin._storage.liblinear import starts_as_liblinear  # it imports the readers of data

    if starts_as_liblinear(path):
        raise ValueError(f"{path} is not in gpulin's format. Try gpulin.load_liblinear.")
    raise ValueError(f"{path} {cause}.")


def _read_model(archive: Archive) -> Any:
    document = archive.document()
    if document["format"] != "gpulin" or document["version"] < 1:
        raise Malformed("it has another format")
    if document["version"] > FORMAT_VERSION:
        newer = f"has format version {document['version']}"
        raise Refused(f"{newer}, but this release reads up to {FORMAT_VERSION}. Upgrade gpulin")
    model = Decoder(archive, document["version"]).decode(document["model"])
    if not isinstance(model, BaseEstimator):
        raise Malformed("it holds no model")
    return model
