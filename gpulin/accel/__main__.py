"""`python -m gpulin.accel` runs a script or a module as Python would, after `install`."""

import argparse
import importlib.util
import os
import runpy
import sys

from gpulin.accel import install


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m gpulin.accel",
        usage="%(prog)s [-h] [-v] [--device DEVICE] [--force] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Run a program, with gpulin behind scikit-learn's linear models and text "
        "vectorizers.",
    )
    add = parser.add_argument
    add("-v", "--verbose", action="store_true", help="say where each call ran, and why")
    add("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    add("--force", action="store_true", help="use gpulin even where it would be slower")
    add("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    add("program", nargs=argparse.REMAINDER, help="the script or module, and its own arguments")
    options = parser.parse_args()
    if not options.program:
        parser.error("name a script, or -m and a module")
    name = options.program[0]
    if options.is_module and not (name[:1].strip(".") and importlib.util.find_spec(_top(name))):
        parser.error(f"there is no module named {name!r}")
    if not options.is_module and not os.path.exists(name):
        parser.error(f"there is no file {name!r}")
    try:
        install(device=options.device, verbose=options.verbose, force=options.force)
    except (RuntimeError, ValueError) as error:
        parser.error(str(error))

    sys.argv[:] = options.program
    if options.is_module:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:  # in place of the working folder
            sys.path[0] = os.path.dirname(os.path.realpath(name))
        runpy.run_path(os.path.abspath(name), run_name="__main__")


def _top(module: str) -> str:
    """Looking for a submodule would import its package."""
    return module.partition(".")[0]


if __name__ == "__main__":
    main()
