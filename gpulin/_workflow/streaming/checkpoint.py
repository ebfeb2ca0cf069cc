"""The files of a run's spool and, in a checkpoint, where the run stands."""

import contextlib
import dataclasses
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpulin._storage import load
from gpulin._storage.record import ModelRecord
from gpulin._workflow.streaming.spool import FILES

STATE = "gpulin-spool.state"


@dataclasses.dataclass
class Progress:
    """A checkpoint keeps these under their names, so renaming one would strand stopped runs."""

    chunk_ends: list[int]
    classes: np.ndarray
    """For each label's number in the spool, its class or, with `several` a row, its column."""
    several: bool
    width: int
    rounds_done: int = 0
    job: Any = None
    settings: Any = None
    """The first is the number of passes."""
    is_update: bool = False


def resume(state: Path, job: dict[str, Any]) -> tuple[ModelRecord, Progress]:
    model = load(state, max_bytes=sys.maxsize)  # the run could hold it, so it can again
    progress = Progress(**vars(model).pop("progress_"))
    if any((progress.job or {}).get(name) != value for name, value in job.items()):
        raise ValueError(
            f"{state.parent} is the checkpoint of other data or options. Remove it first."
        )
    return ModelRecord.of(model), progress


@contextlib.contextmanager
def spool_files(checkpoint: str | Path | None, output: str | Path | None) -> Iterator[list[Any]]:
    """They are removed at the end, but a checkpoint's only if all went well."""
    with contextlib.ExitStack() as stack:
        if checkpoint:
            folder = stack.enter_context(_folder_until_done(Path(checkpoint)))
            yield [stack.enter_context(open(folder / name, "a+b")) for name in FILES]
            return
        # Beside the model, because the system's own temporary folder may be held in memory.
        beside = Path(output).resolve().parent if output else None
        # They have no names, so the system removes them however the process ends.
        yield [stack.enter_context(tempfile.TemporaryFile(dir=beside)) for _ in FILES]


@contextlib.contextmanager
def _folder_until_done(folder: Path) -> Iterator[Path]:
    folder.mkdir(exist_ok=True)
    own = [folder / name for name in (*FILES, STATE)] + list(folder.glob(".gpulin-*.part"))
    if any(path not in own for path in folder.iterdir()):
        raise ValueError(f"{folder} holds other files. A checkpoint needs a new or empty folder.")
    yield folder
    for path in reversed(own):
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # it may be a link, or have gained other files
        folder.rmdir()
