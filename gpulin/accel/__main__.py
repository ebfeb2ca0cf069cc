"""`python -m gpulin.accel` runs a script or a module as Python would, after `install`."""

import argparse
import sys

from gpulin.accel import install
from gpulin.accel._program import NoProgram, load_module, load_script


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
    try:  # first, since looking for a submodule imports its package
        install(device=options.device, verbose=options.verbose, force=options.force)
    except (RuntimeError, ValueError) as error:
        parser.error(str(error))
    sys.argv[:] = options.program
    try:
        module, code = (load_module if options.is_module else load_script)(sys.argv[0])
    except NoProgram as error:
        parser.error(str(error))
    sys.modules["__main__"] = module
    exec(code, vars(module))


if __name__ == "__main__":
    main()
