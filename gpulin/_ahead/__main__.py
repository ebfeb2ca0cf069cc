"""`python -m gpulin._ahead DTYPE JOB...` runs jobs in the background, until its input is closed."""

import os
import sys
import threading

from gpulin._ahead.jobs import Job
from gpulin._jit.cache import saving


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    with saving:
        os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_input, daemon=True).start()
    for name in sys.argv[2:]:
        Job(name, sys.argv[1]).run()
