"""Text from a pipe or a terminal whose writer may be waiting for an answer to it."""

import codecs
import io
import os
import select
import stat
import sys
import threading
from collections.abc import Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")

# So many bytes at once, in several lines, are a file that is being copied. Its writer gets a moment
# to go on, and longer at the start, from which the format is judged.
_BULK_BYTES = 4096
_PAUSE_SECONDS, _FIRST_PAUSE_SECONDS = 0.005, 0.5
_READ_BYTES = 1 << 20


def is_pipe(stream: Any) -> bool:
    """Windows cannot ask a pipe whether it has more."""
    try:
        return sys.platform != "win32" and not stat.S_ISREG(os.fstat(stream.raw.fileno()).st_mode)
    except (AttributeError, OSError):
        return False


class PipeText:
    """Like `io.TextIOWrapper`, but `read` gives the whole lines that have come, however few."""

    def __init__(self, stream: io.BufferedReader, raw: Any, encoding: str, errors: str) -> None:
        """`stream` reads `raw`, and holds what was peeked at."""
        "".encode(encoding)  # refuses a codec that is not for text
        decoder = codecs.getincrementaldecoder(encoding)(errors)
        self._decode = io.IncrementalNewlineDecoder(decoder, translate=True).decode
        self._raw, self._text, self._pause = raw, "", _FIRST_PAUSE_SECONDS
        self._changed = threading.Condition()
        self._is_bulk = self._is_waiting = self.has_ended = False
        self._text = self._decoded(stream.read1(_READ_BYTES))

    def _decoded(self, data: bytes) -> str:
        self.has_ended = not data
        self._is_bulk = len(data) >= _BULK_BYTES and data.count(b"\n") > 1
        return self._decode(data, self.has_ended)

    def _has_more(self) -> bool:
        return bool(select.select([self._raw], [], [], self._pause * self._is_bulk)[0])

    def _next_piece(self) -> str:
        if not self._has_more():
            with self._changed:
                self._is_waiting = True
                self._changed.notify_all()
            select.select([self._raw], [], [])
            self._is_waiting = False
        return self._decoded(self._raw.read(_READ_BYTES))

    def _gather(self, size: int, *, eager: bool) -> str:
        pieces, count, has_line = [self._text], len(self._text), "\n" in self._text
        while count < size and not self.has_ended:
            if has_line and not (eager and self._has_more()):
                self._is_bulk = False  # the pause has been had
                break
            pieces.append(self._next_piece())
            count, has_line = count + len(pieces[-1]), has_line or "\n" in pieces[-1]
        self._pause = _PAUSE_SECONDS
        return "".join(pieces)

    def read(self, size: int) -> str:
        text = self._gather(size, eager=True)
        end = size if len(text) >= size or self.has_ended else text.rfind("\n") + 1
        text, self._text = text[:end], text[end:]
        return text

    def readline(self, size: int) -> str:
        text = self._gather(size, eager=False)
        end = text.find("\n", 0, size) + 1 or size
        text, self._text = text[:end], text[end:]
        return text

    def batches(self, items: Iterator[Item], size: int) -> Iterator[list[Item]]:
        """Up to `size` at a time, of items that are read from this text: fewer if it has to wait.

        Another thread reads them, so they pile up while the caller works. The batches therefore
        grow until the caller keeps up with the writer.
        """
        pending: list[Item] = []
        ending: list[BaseException | None] = []

        def read_all() -> None:
            error = None
            try:
                for item in items:
                    pending.append(item)
                    if len(pending) >= size:
                        with self._changed:
                            self._changed.notify_all()
                            self._changed.wait_for(lambda: len(pending) < size)
            except BaseException as raised:
                error = raised
            with self._changed:
                ending.append(error)
                self._changed.notify_all()

        def is_due() -> bool:
            return bool(ending or len(pending) >= size or (pending and self._is_waiting))

        threading.Thread(target=read_all, name="gpulin-reader", daemon=True).start()
        while True:
            with self._changed:
                self._changed.wait_for(is_due)
                batch = pending[:size]
                del pending[: len(batch)]
                self._changed.notify_all()
            if not batch:
                break
            yield batch
        if error := ending[0]:
            raise error
