"""Run a command, with notes and errors as one line each."""

import ctypes
import errno
import functools
import gc
import io
import os
import sys
import warnings

# glibc's M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD.
_MALLOC_OPTIONS = {-8: 1, -3: 1 << 25, -1: 1 << 28}


def main(arguments: list[str] | None = None) -> int:
    try:
        _run(arguments)
    except OSError as error:
        if not _is_closed_pipe(error):
            _say(f"{error.filename}: {error.strerror}" if error.filename else error)
            return 1
        # The reader has what it wanted. Python would complain as it flushed at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, RuntimeError, MemoryError, ImportError) as error:
        if _was_interrupted(error):
            return 130
        _say(str(error) or "out of memory.")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _run(arguments: list[str] | None) -> None:
    if owns_process := arguments is None:
        gc.disable()  # imports make many objects, and next to no garbage
    from gpulin._cli import commands  # slow, so where Ctrl-C is caught
    from gpulin._cli.arguments import parse_arguments

    if owns_process:
        _tune_process()
    options = parse_arguments(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = functools.partial(_note, set())
        getattr(commands, options.pop("command"))(**options)
    sys.stdout.flush()


def _tune_process() -> None:
    gc.freeze()
    gc.enable()
    # With one heap that keeps what is freed, each chunk reuses the pages of the one before.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for parameter, value in _MALLOC_OPTIONS.items():
            mallopt(parameter, value)


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports one as an invalid argument, which any write to it then raises again."""
    if error.errno == errno.EINVAL and not error.filename:
        try:
            print(flush=True)
        except OSError:
            return True
    return isinstance(error, BrokenPipeError)


def _was_interrupted(error: BaseException | None) -> bool:
    """A compiled module that Ctrl-C stops as it loads raises an error of its own."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def _note(said: set[str], message: object, *_: object, **__: object) -> None:
    """Once, though each chunk of a file may give another example."""
    if (topic := str(message).partition(", such as ")[0]) not in said:
        said.add(topic)
        _say(f"note: {message}")


def _say(message: object) -> None:
    letters = (x if x.isprintable() else repr(x)[1:-1] for x in " ".join(str(message).split()))
    print("gpulin:", "".join(letters), file=sys.stderr)
