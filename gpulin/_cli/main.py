"""Run a command, with notes and errors as one line each."""

import io
import os
import sys
import warnings
from typing import Any

from gpulin._cli.arguments import parse_arguments
from gpulin._cli.demo import run_demo
from gpulin._cli.evaluate import run_evaluate
from gpulin._cli.info import print_info
from gpulin._cli.inspect import run_inspect
from gpulin._cli.predict import run_predict
from gpulin._cli.train import run_train

_COMMANDS: dict[str, Any] = {
    "train": run_train,
    "predict": run_predict,
    "evaluate": run_evaluate,
    "inspect": run_inspect,
    "demo": lambda options: run_demo(options.device),
    "info": lambda _options: print_info(),
}


def main(arguments: list[str] | None = None) -> int:
    options = parse_arguments(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _note(message)
            _COMMANDS[options.command](options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain as it flushed at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _say(f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except (ValueError, RuntimeError, MemoryError, ImportError) as error:
        _say(str(error) or "out of memory.")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _note(message: object) -> None:
    _say(f"note: {message}".replace("pass Cs", "try --C"))


def _say(message: object) -> None:
    print("gpulin:", " ".join(str(message).split()), file=sys.stderr)
