"""A path or a stream as lines of text: decompressed, decoded, and bounded in length."""

import codecs
import contextlib
import io
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

from gpulin import _validation as rules
from gpulin._validation import option, warn
from gpulin.io._pipe import Item, PipeText, is_pipe

MAX_LINE_LENGTH = 1 << 26
MAX_PACKED_BYTES = 1 << 31
BLOCK_CHARACTERS = 1 << 20
NOT_TEXT = "this is an archive, a spreadsheet or a model, and not text. Save it as CSV or xlsx."
JSON_ARRAY = re.compile(r'\s*\[\s*\{\s*"')

_HEAD_BYTES = 512
_PACKED = {b"PK\3\4": "xlsx", b"PAR1\x15": "parquet"}
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "this is an .xls spreadsheet or another old Office file, or has a "
    "password. Save it as xlsx or CSV, with no password.",
    b"ARROW1\0": "this is an Arrow or Feather file. Save it as Parquet or CSV.",
} | dict.fromkeys(_PACKED, NOT_TEXT)
# What "surrogateescape" leaves for a byte that is not UTF-8. A file may mix the two encodings.
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_WINDOWS_1252 = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}


class TextFile(contextlib.ExitStack):
    """Every kind of line end becomes a newline. It is read once, and never seeks."""

    def __init__(
        self,
        source: Any,
        encoding: str | None,
        max_line_length: int,
        said: set[str] | None = None,
        *,
        fallback: str | None = None,
        may_be_packed: bool = False,
        live: bool = False,
    ) -> None:
        """`said` is the topics already noted, which the files of a folder share.

        `fallback` is the encoding if the file is not UTF-8. One that `may_be_packed` may be
        Parquet or xlsx, which has no lines. If it is `live` and a pipe, each line can be had as
        soon as it has come.
        """
        super().__init__()
        rules.require("max_line_length", max_line_length, rules.COUNT)
        self.max_line_length = max_line_length
        self._said = set() if said is None else said
        self._line, self._fallback, self._in_fallback = 1, fallback, False
        self._is_one_array = False
        self.pipe: PipeText | None = None
        self.columns: dict[str, Any] = {}
        """The names under which a reader found the text and the label."""
        self.packed: Any = None
        """The bytes of Parquet or xlsx, as a file that can seek."""
        self.packed_format: str | None = None
        is_path = isinstance(source, str | os.PathLike)
        if not is_path and not hasattr(source, "read"):
            raise ValueError(f"The source must be a path or an open file, not {source!r:.60}.")
        self.name = os.fspath(source) if is_path else str(getattr(source, "name", "<stream>"))
        try:
            stream = self.enter_context(open(source, "rb")) if is_path else source  # noqa: SIM115
            with self.named_errors():
                self._stream = self._decoded(stream, encoding, may_be_packed, live)
            self.sample = self._read_block()
            """The first lines, about a megabyte of them, or those that a pipe has brought."""
        except BaseException:
            self.close()
            raise

    @property
    def suffix(self) -> str:
        return os.path.splitext(re.sub(r"\.(gz|bz2|xz|zst)$", "", self.name.lower()))[1]

    def error(self, line: int | None, message: str) -> ValueError:
        return ValueError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    def note(self, topic: str, message: str) -> None:
        """Say what was guessed or left out, once for each topic."""
        if topic not in self._said:
            self._said.add(topic)
            warn(f"{self.name}: {message}")

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first. A JSON array is cut anywhere."""
        first, block = 1, self.sample
        while block:
            following = self._line
            yield first, block
            first, block = following, self._read_block()

    def lines(self) -> Iterator[str]:
        if self._is_one_array:
            raise self.error(None, f"this is one long JSON array. See {option('format')}.")
        return itertools.chain.from_iterable(split_lines(block) for _, block in self.blocks())

    def wait_for_more(self) -> bool:
        """Add a pipe's next lines to the sample, if there will be any."""
        more = self._read_block() if self.pipe and len(self.sample) < BLOCK_CHARACTERS else ""
        self.sample += more
        return bool(more)

    def _decoded(self, source: Any, encoding: str | None, may_be_packed: bool, live: bool) -> Any:
        encoding = "utf-8" if isinstance(source.read(0), str) else encoding
        raw = source.raw if live and is_pipe(source) else None
        stream: Any = io.BufferedReader(_Borrowed(raw, 1) if raw else _Borrowed(source))
        plain = stream
        if (unpacked := _decompressed(stream)) is not stream:
            stream = io.BufferedReader(_Borrowed(self.enter_context(unpacked)))
        head = stream.peek()[:_HEAD_BYTES]
        if head[257:262] == b"ustar":
            raise self.error(None, "this is a tar archive. Unpack it first.")
        self.packed_format = next((x for key, x in _PACKED.items() if head.startswith(key)), None)
        if self.packed_format and may_be_packed:
            can_seek = stream is plain and getattr(source, "seekable", bool)()
            self.packed, self._guessing = source if can_seek else self._in_memory(stream), False
            return io.StringIO()
        if message := next((x for key, x in _UNREAD.items() if head.startswith(key)), None):
            raise self.error(None, message)
        encoding = encoding or self._wide_encoding(head)
        self._guessing = not encoding
        try:
            codec = encoding if codecs.lookup(encoding or "utf-8").name != "utf-8" else "utf-8-sig"
            errors = "surrogateescape" if self._guessing else "strict"
            if raw and stream is plain:
                self.pipe = PipeText(stream, raw, codec or "utf-8", errors)
            return self.pipe or io.TextIOWrapper(stream, codec, errors)
        except LookupError:
            raise ValueError(f"encoding={encoding!r} is not a text encoding.") from None

    def _in_memory(self, stream: Any) -> io.BytesIO:
        held = io.BytesIO()
        while held.write(stream.read(BLOCK_CHARACTERS)):
            if held.tell() > MAX_PACKED_BYTES:
                limit = f"{MAX_PACKED_BYTES / 2**30:g} GiB"
                raise self.error(None, f"above {limit}, it must be a file that is not compressed.")
        return held

    def _wide_encoding(self, head: bytes) -> str | None:
        """Statistical detectors miss short UTF-16, and take other short files for it."""
        if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            return "utf-32"
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if self._fallback and 0 in "\n".encode(self._fallback):
            # A cut inside the last character leaves up to three bytes.
            if 0 in head or _NOT_UTF8.search(head.decode(errors="surrogateescape")[:-3]):
                return self._fallback
            self._fallback = None
        if 4 * head.count(0) <= len(head):
            return None
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
        self.note("encoding", f"read as {encoding}, for its zero bytes.")
        return encoding

    def _read_block(self) -> str:
        limit = self.max_line_length
        with self.named_errors():
            block = self._stream.read(BLOCK_CHARACTERS)
            if self._line == 1 and len(block) == BLOCK_CHARACTERS and "\n" not in block:
                self._is_one_array |= JSON_ARRAY.match(block) is not None
            if block and not block.endswith("\n") and not self._is_one_array:
                block += self._stream.readline(min(limit, 2**62) + 1)
        if len(block) > limit:
            for offset, length in enumerate(map(len, block.split("\n"))):
                if length > limit:
                    raise self.error(
                        self._line + offset,
                        f"the line is longer than {limit:,} characters. If that is right, raise "
                        f"{option('max_line_length')}.",
                    )
        found = self._guessing and not block.isascii() and _NOT_UTF8.search(block)
        if self._fallback and (found or self._in_fallback):
            self._in_fallback = True
            with self.named_errors():
                block = block.encode(errors="surrogateescape").decode(self._fallback)
        elif found:
            line = self._line + block.count("\n", 0, found.start())
            self.note(
                "encoding",
                f"line {line} is not UTF-8, so such bytes are read as Windows-1252. If that is "
                f"wrong, pass {option('encoding')}.",
            )
            block = _NOT_UTF8.sub(lambda match: match[0].translate(_WINDOWS_1252), block)
        self._line += block.count("\n")
        return block if self._is_one_array or block[-1:] in ("", "\n") else block + "\n"

    @contextlib.contextmanager
    def named_errors(self, damage: type[Exception] | tuple[()] = ()) -> Iterator[None]:
        """A library's faults become one message. `damage` adds those that would pass through."""
        try:
            yield
        except UnicodeError as error:
            where = f"after line {self._line}, " * (self._line > 1)
            message = (
                f"{where}the text is not in its encoding ({error}). Pass {option('encoding')}."
            )
            raise self.error(None, message) from None
        except (MemoryError, ImportError, Warning):
            raise
        except Exception as error:  # each decompressor has its own class
            if isinstance(error, ValueError | TypeError) and not isinstance(error, damage):
                raise
            raise self.error(None, f"the file is cut short or damaged ({error}).") from error


def open_text(source: Any, encoding: str | None, max_line_length: int) -> TextFile:
    return source if isinstance(source, TextFile) else TextFile(source, encoding, max_line_length)


def batched(file: TextFile | None, items: Iterator[Item], size: int | None) -> Iterator[list[Item]]:
    """Of what is read from `file`: so many at a time or, from a live pipe, those that have come."""
    if file and file.pipe and size:
        return file.pipe.batches(items, size)
    return iter(lambda: list(itertools.islice(items, size)), [])


def split_lines(block: str) -> list[str]:
    """At newlines alone: `splitlines` would also cut at form feeds and the like."""
    return block.split("\n")[:-1]


def _decompressed(stream: io.BufferedReader) -> Any:
    from xopen import xopen

    # xopen would take any text that starts with these three letters for bzip2.
    if re.match(b"BZh(?![1-9]1AY&SY)", stream.peek()):
        return stream
    # Given no name, it goes by the content. With no threads, it starts no program.
    return xopen(stream, "rb", threads=0)


class _Borrowed(io.RawIOBase):
    """Any stream as bytes, in pieces long enough to peek at, even from a pipe. It stays open."""

    def __init__(self, stream: Any, least: int = _HEAD_BYTES) -> None:
        self._stream, self._least, self._pending, self._ended = stream, least, b"", False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(self._pending) < self._least and not self._ended:
            more = self._stream.read(len(buffer))
            self._pending += more.encode() if isinstance(more, str) else more
            self._ended = not more
        data, self._pending = self._pending[: len(buffer)], self._pending[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)
