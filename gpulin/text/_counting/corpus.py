"""Reading a corpus once, in the caller's thread, with errors that name the row."""

import copy
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Number
from typing import Any

import numpy as np

from gpulin import _jit
from gpulin._jit.waiting import NotCompiled, only_from_cache

# Below this many characters Python is quick enough, and nobody should wait for the compiler.
MIN_COMPILED_CHARACTERS = 100_000
# Importing Numba and loading the kernels takes as long as Python takes for this many times that.
_COST_OF_LOADING = 40
# A call with more documents is a batch job and no request, so it may wait for the compiler.
_MAX_ROWS_OF_A_REQUEST = 1024
_CHARACTERS_IN_A_RECORD = 1000
_CHARACTERS_IN_A_TOKEN = 6

TOKEN_LISTS = (list, tuple, np.ndarray)

_done_without_kernels = 0


def check_corpus(documents: Any) -> None:
    if isinstance(documents, bytes | bytearray):
        raise ValueError("The corpus is one bytes object. Pass a list of documents.")
    if not isinstance(documents, Iterable) and not hasattr(documents, "__getitem__"):
        raise ValueError(f"The corpus must be an iterable of documents, not {documents!r}.")
    shape: Any = getattr(documents, "shape", ())
    # Iterating a data frame would give its column names.
    if len(shape) == 2 and (hasattr(documents, "columns") or shape[1] == 1):
        raise ValueError(
            f"The corpus is a table of shape {shape}. Pass its column of text, such as X['text']."
        )


def choose_kernels(
    documents: Any, are_files: bool, learning: bool
) -> tuple[Iterable[Any], Callable[[], AbstractContextManager[None]] | None]:
    """The same documents and, if kernels should take them, the context in which to call those.

    Python gives the same bits, so earlier calls may count. Documents that kernels may take only
    from the cache come as a list, which can be read again.
    """
    global _done_without_kernels
    loading = _COST_OF_LOADING * MIN_COMPILED_CHARACTERS
    enough = MIN_COMPILED_CHARACTERS if learning else loading
    documents, size = _measure(documents, are_files, enough)
    if size < MIN_COMPILED_CHARACTERS:
        return documents, None
    if size >= enough or not isinstance(documents, list) or are_files:
        return documents, nullcontext
    _done_without_kernels += size
    if _done_without_kernels < (0 if _jit.is_loaded() else loading):
        return documents, None
    return documents, _if_cached if len(documents) <= _MAX_ROWS_OF_A_REQUEST else nullcontext


@contextmanager
def _if_cached() -> Iterator[None]:
    global _done_without_kernels
    try:
        with only_from_cache():
            yield
    except NotCompiled:  # looking again must be paid for too
        _done_without_kernels = -_COST_OF_LOADING * MIN_COMPILED_CHARACTERS
        raise


def _measure(documents: Any, are_files: bool, enough: int) -> tuple[Iterable[Any], int]:
    """The same documents, and their characters, which are counted until they are `enough`."""
    # Files and records may be closed or used up by reading past them, so only their number counts.
    guess = len(documents) * _CHARACTERS_IN_A_RECORD if isinstance(documents, Sized) else enough
    if are_files:
        return documents, guess
    seen: list[Any] = []
    rest, size = iter(documents), 0
    for document in rest:
        if isinstance(document, (str, bytes)):
            size += 1 + len(document)
        elif isinstance(document, TOKEN_LISTS):
            size += 1 + _CHARACTERS_IN_A_TOKEN * operator.length_hint(document)
            document = copy.copy(document)  # a generator may fill one list again and again
        else:
            return itertools.chain(seen, [document], rest), guess
        seen.append(document)
        if size >= enough or (size >= MIN_COMPILED_CHARACTERS and _is_batch_job(seen)):
            return itertools.chain(seen, rest), size
    return seen, size


def _is_batch_job(seen: list[Any]) -> bool:
    return len(seen) > _MAX_ROWS_OF_A_REQUEST and _jit.is_loaded()


def read_each(
    read: Callable[[Any], Any], documents: Iterable[Any], are_files: bool
) -> Iterator[Any]:
    for row, document in enumerate(documents):
        try:
            result = read(document)
        except UnicodeDecodeError as error:
            error.reason += f", in row {row}. Pass its encoding, or decode_error='replace'"
            raise
        except Exception as error:
            fault = None if are_files else _fault(document, error)
            if fault:
                raise ValueError(f"The document in row {row} {fault}") from error
            error.add_note(f"This came from the document in row {row}.")
            raise
        yield result


def _fault(document: Any, error: Exception) -> str | None:
    is_nan = isinstance(document, float | np.floating) and document != document
    if document is None or is_nan or type(document).__name__ in ("NAType", "NaTType"):
        cause = f" {error}" if document is np.nan else ""
        return f"is missing ({'NaN' if is_nan else document}).{cause} Drop it, or put '' there."
    if isinstance(error, NotText) or isinstance(document, Number):
        what = error if isinstance(error, NotText) else f"is of type {type(document).__name__}"
        return f"{what}, but must be a string, bytes, or a list of strings."
    return None


class NotText(TypeError):
    """Says what a document is, or holds, in place of text."""


def checked_tokens(document: Any) -> list[str]:
    tokens = document.tolist() if isinstance(document, np.ndarray) else list(document)
    try:
        "".join(tokens)
    except TypeError:
        wrong = next((token for token in tokens if not isinstance(token, str)), None)
        raise NotText(f"holds the token {wrong!r:.40}") from None
    return tokens
