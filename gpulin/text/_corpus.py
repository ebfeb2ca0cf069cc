"""Reading a corpus once, in the caller's thread, with errors that name the row."""

import copy
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sized
from numbers import Number
from typing import Any

import numpy as np

# Below this many characters Python is quick enough, and nobody should wait for the compiler.
MIN_COMPILED_CHARACTERS = 100_000
_CHARACTERS_IN_A_RECORD = 1000
_CHARACTERS_IN_A_TOKEN = 6

TOKEN_LISTS = (list, tuple, np.ndarray)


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


def measure(documents: Any, are_files: bool) -> tuple[Iterable[Any], bool]:
    """The same documents, and whether they are enough for the kernels."""
    # Files and records may be closed or used up by reading past them, so only their number counts.
    count = len(documents) if isinstance(documents, Sized) else np.inf
    are_many = count * _CHARACTERS_IN_A_RECORD >= MIN_COMPILED_CHARACTERS
    if are_files:
        return documents, are_many
    seen: list[Any] = []
    rest, size = iter(documents), 0
    for document in rest:
        if isinstance(document, str | bytes):
            size += 1 + len(document)
        elif isinstance(document, TOKEN_LISTS):
            size += 1 + _CHARACTERS_IN_A_TOKEN * operator.length_hint(document)
            document = copy.copy(document)  # a generator may fill one list again and again
        else:
            return itertools.chain(seen, [document], rest), are_many
        seen.append(document)
        if size >= MIN_COMPILED_CHARACTERS:
            return itertools.chain(seen, rest), True
    return seen, False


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
