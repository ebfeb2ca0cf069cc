"""A path or a stream as lines of UTF-8: unpacked, decoded, and bounded in length."""

import codecs
import contextlib
import io
import os
import re
import select
import stat
import sys
from collections.abc import Iterator
from typing import Any

from gpulin import _validation as rules
from gpulin._validation import option, warn

MAX_LINE_LENGTH = 1 << 26
MAX_EXPANSION = 1000
MAX_HELD_BYTES = 1 << 31
BLOCK_BYTES = 1 << 20
NOT_TEXT = "this is an archive, a spreadsheet or a model, and not text. Save it as CSV or xlsx."
JSON_ARRAY = r'\s*\[\s*\{\s*"'

_ALWAYS_UNPACKED_BYTES = 1 << 28
_HEAD_BYTES = 512
_BINARY = re.compile(
    rb"(?P<zip>PK\x03\x04)|(?P<parquet>PAR1\x15)|(?P<xls>\xd0\xcf\x11\xe0)|(?P<npy>\x93NUMPY)|"
    rb'(?P<safetensors>.{4}\0{4}\{\s*")|(?P<pickle>\x80[\2-\5][\x95c}\](])|(?P<arrow>ARROW1\0)|'
    rb"(?P<tar>.{257}ustar)",
    re.DOTALL,
)
_UNREAD = {
    "pickle": "this is a pickle, which could run any code. Save it as .npy or Parquet.",
    "arrow": "this is an Arrow or Feather file. Save it as Parquet or CSV.",
    "tar": "this is a tar archive. Unpack it first.",
}
# So many bytes at once, in several lines, are a file that is being copied into a pipe. Its writer
# gets a moment to go on, and longer at the start, from which the format is judged.
_BULK_BYTES = 4096
_PAUSE_SECONDS, _FIRST_PAUSE_SECONDS = 0.005, 0.5


class FileError(ValueError):
    """Its message names the file already."""


class TextFile(contextlib.ExitStack):
    """Every kind of line end becomes a newline. It is read once, and never seeks."""

    def __init__(
        self,
        source: Any,
        encoding: str | None,
        max_line_length: int,
        *,
        said: set[str] | None = None,
        recorded: str | None = None,
        max_expansion: int = MAX_EXPANSION,
        may_be_binary: bool = False,
        live: bool = False,
    ) -> None:
        """`said` is the topics already noted, which the files of a folder share.

        The `recorded` encoding is for a file that is not Unicode. If it is `live` and a pipe, each
        line can be had as soon as it has come.
        """
        super().__init__()
        rules.require("max_line_length", max_line_length, rules.COUNT)
        self.max_line_length, self._max_expansion = max_line_length, max_expansion
        self._said = set() if said is None else said
        self._recorded = recorded and codecs.lookup(recorded).name
        self._line, self._unpacked, self._held, self._rest = 1, 0, b"", b""
        self._decoder: Any = None
        self.encoding: str | None = None
        """None while all has been ASCII."""
        self.is_live = self.has_ended = self.is_one_array = self._after_return = False
        self.binary_format: str | None = None
        self.binary: Any = None
        """The bytes of a format that has no lines, as a file that can seek."""
        is_path = isinstance(source, str | os.PathLike)
        if not is_path and not hasattr(source, "read"):
            raise ValueError(f"The source must be a path or an open file, not {source!r:.60}.")
        self.name = os.fspath(source) if is_path else str(getattr(source, "name", "<stream>"))
        try:
            stream = self.enter_context(open(source, "rb")) if is_path else source  # noqa: SIM115
            if encoding := "utf-8" if isinstance(stream.read(0), str) else encoding:
                self._use(encoding)
            with self.named_errors():
                self._open(stream, may_be_binary, live and is_pipe(stream))
            self.sample = "" if self.binary else self._read_block().decode()
            """The first lines, about a megabyte of them, or those that a pipe has brought."""
            while not self.is_live and self.sample and self.wait_for_more():
                pass
        except BaseException:
            self.close()
            raise

    @property
    def suffix(self) -> str:
        return os.path.splitext(re.sub(r"\.(gz|bz2|xz|zst)$", "", self.name.lower()))[1]

    def error(self, line: int | None, message: str) -> ValueError:
        return FileError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    def past_limit(self, line: int | None, message: str, limit: str) -> ValueError:
        return self.error(line, f"{message}. If that is right, raise {option(limit)}.")

    def guess(self, message: str, name: str, value: bool | None = None) -> None:
        """Say a guess, and the option that overrules it."""
        self.note(name, f"{message}. If that is wrong, pass {option(name, value)}.")

    def note(self, topic: str, message: str) -> None:
        """Say what was guessed or left out, once for each topic."""
        if topic not in self._said:
            self._said.add(topic)
            warn(f"{self.name}: {message}")

    def byte_blocks(self) -> Iterator[tuple[int, bytes]]:
        """Runs of whole lines, each with the number of its first. A JSON array is cut anywhere."""
        first, block = 1, self.sample.encode()
        while block:
            following = self._line
            yield first, block
            first, block = following, self._read_block()

    def blocks(self) -> Iterator[tuple[int, str]]:
        return ((first, block.decode()) for first, block in self.byte_blocks())

    def wait_for_more(self) -> bool:
        """Add the next lines to a short sample, if there will be any."""
        more = self._read_block() if len(self.sample) < BLOCK_BYTES / 4 else b""
        self.sample += more.decode()
        return bool(more)

    def check_unpacked(self, size: int) -> None:
        if size > max(_ALWAYS_UNPACKED_BYTES, self._max_expansion * self._packed.size):
            message = f"it unpacks to more than the limit of {self._max_expansion:,} times its size"
            raise self.past_limit(None, message, "max_expansion")

    def _open(self, source: Any, may_be_binary: bool, live: bool) -> None:
        from xopen import xopen

        self._packed = _Borrowed(source.raw, 1) if live else _Borrowed(source, _HEAD_BYTES)
        plain = self._stream = io.BufferedReader(self._packed)
        # xopen misses zstd's skippable frames, and takes any text that starts "BZh" for bzip2.
        format = "zst" if re.match(rb"[P-_]\*M\x18", plain.peek()) else None
        if not re.match(b"BZh(?![1-9]1AY&SY)", plain.peek()):
            # Given no name, it goes by the content. With no threads, it starts no program.
            unpacked = xopen(plain, "rb", threads=0, format=format)
            if unpacked is not plain:
                self.enter_context(unpacked)
                self._stream = io.BufferedReader(_Borrowed(unpacked, _HEAD_BYTES))
        if not (found := _BINARY.match(self._stream.peek())):
            self.is_live = live and self._stream is plain
        elif found.lastgroup in _UNREAD or not may_be_binary:
            raise self.error(None, _UNREAD.get(found.lastgroup or "", NOT_TEXT))
        elif self._stream is plain and getattr(source, "seekable", bool)():
            self.binary_format, self.binary = found.lastgroup, source
            self._packed.size = source.seek(0, os.SEEK_END)
        else:
            self.binary_format, self.binary = found.lastgroup, io.BytesIO()
            while self.binary.write(self._read_bytes()):
                if self._unpacked > MAX_HELD_BYTES:
                    raise self.error(None, "above 2 GiB, it must be a file that is not compressed.")

    def _read_bytes(self) -> bytes:
        data = self._arrived() if self.is_live else self._stream.read(BLOCK_BYTES)
        self.has_ended = len(data) < (1 if self.is_live else BLOCK_BYTES)
        self._unpacked += len(data)
        self.check_unpacked(self._unpacked)
        return data

    def _arrived(self) -> bytes:
        """All that a pipe holds, so that batches grow until the reader keeps up with the writer."""
        pause = _PAUSE_SECONDS if self._unpacked else _FIRST_PAUSE_SECONDS
        data = bytearray(last := self._stream.read1(BLOCK_BYTES))
        while last and len(data) < BLOCK_BYTES:
            is_bulk = len(data) >= _BULK_BYTES and last.count(b"\n") > 1
            if not select.select([self._packed.stream], [], [], pause if is_bulk else 0)[0]:
                break
            data += (last := self._stream.read1(BLOCK_BYTES))
        return bytes(data)

    def _use(self, encoding: str) -> None:
        try:
            "".encode(encoding)  # refuses a codec that is not for text
        except LookupError:
            raise ValueError(f"encoding={encoding!r} is not a text encoding.") from None
        self.encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        if self.encoding != "utf-8":
            self._decoder = codecs.getincrementaldecoder(encoding)()

    def _as_utf8(self, data: bytes) -> bytes:
        """Whole characters. The encoding is judged at the first bytes that are not ASCII."""
        data = self._held + data
        if not self.encoding and (b"\0" in data or not _is_utf8(data, self.has_ended)):
            import chardet

            era = chardet.EncodingEra.MODERN_WEB
            options = {"max_bytes": len(data), "encoding_era": era, "prefer_superset": True}
            guess = chardet.detect(data, **options)["encoding"] or "utf-8"  # type: ignore[arg-type]
            is_plain = "utf" in f"{guess} {self._recorded}".lower()
            self._use(guess if is_plain else self._recorded or guess)
            if self.encoding not in ("utf-8", "utf-16", "utf-32", self._recorded):
                self.guess(f"read as {guess}", "encoding")
        if self._decoder:
            self._held = b""
            return self._decoder.decode(data, self.has_ended).encode()
        whole = len(data) if data.isascii() else codecs.utf_8_decode(data, None, self.has_ended)[1]
        data, self._held = data[:whole], data[whole:]
        self.encoding = self.encoding or (None if data.isascii() else "utf-8")
        return data

    def _read_block(self) -> bytes:
        pieces, size, limit = [self._rest], len(self._rest), self.max_line_length
        while not self.has_ended and size <= limit:
            with self.named_errors():
                data = self._as_utf8(self._read_bytes())
            if self._line == 1 and not size:
                data = data.removeprefix(codecs.BOM_UTF8)
                is_long = len(data) > BLOCK_BYTES / 2 and b"\n" not in data
                self.is_one_array |= bool(is_long and re.match(JSON_ARRAY.encode(), data))
            was_cut, self._after_return = self._after_return, data.endswith(b"\r")
            data = data.removeprefix(b"\n") if was_cut else data
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            pieces.append(data)
            if b"\n" in data or (self.is_one_array and data):
                break
            size += len(data)
        block = b"".join(pieces)
        for offset, line in enumerate(block.split(b"\n") if len(block) > limit else ()):
            if len(line) > limit and not self.is_one_array:
                message = f"the line is longer than {limit:,} bytes"
                raise self.past_limit(self._line + offset, message, "max_line_length")
        if self.has_ended and block[-1:] not in (b"", b"\n"):
            block += b"\n"
        end = len(block) if self.is_one_array else block.rfind(b"\n") + 1
        block, self._rest = block[:end], block[end:]
        self._line += block.count(b"\n")
        return block

    @contextlib.contextmanager
    def named_errors(self) -> Iterator[None]:
        """A library's faults become one message."""
        try:
            yield
        except UnicodeError as error:
            where = f"after line {self._line}, " if self._line > 1 else ""
            message = f"{where}the text is not in its encoding ({error})"
            raise self.error(None, f"{message}. Pass {option('encoding')}.") from None
        except (FileError, MemoryError, ImportError, Warning, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # each library has its own, and Rust's panic is no Exception
            raise self.error(None, f"the file is cut short or damaged ({error}).") from error


def is_pipe(stream: Any) -> bool:
    """Windows cannot ask a pipe whether it has more."""
    try:
        return sys.platform != "win32" and not stat.S_ISREG(os.fstat(stream.raw.fileno()).st_mode)
    except (AttributeError, OSError):
        return False


def split_lines(block: str) -> list[str]:
    """At newlines alone: `splitlines` would also cut at form feeds and the like."""
    return block.split("\n")[:-1]


def _is_utf8(data: bytes, is_whole: bool) -> bool:
    with contextlib.suppress(UnicodeError):
        return data.isascii() or bool(codecs.utf_8_decode(data, None, is_whole))
    return False


class _Borrowed(io.RawIOBase):
    """Any stream as bytes, in pieces long enough to peek at, even from a pipe. It stays open."""

    def __init__(self, stream: Any, least: int) -> None:
        self.stream, self._least, self._pending, self._ended = stream, least, b"", False
        self.size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(self._pending) < self._least and not self._ended:
            more = self.stream.read(len(buffer))
            self._pending += more.encode() if isinstance(more, str) else more
            self._ended = not more
        data, self._pending = self._pending[: len(buffer)], self._pending[len(buffer) :]
        buffer[: len(data)] = data
        self.size += len(data)
        return len(data)
