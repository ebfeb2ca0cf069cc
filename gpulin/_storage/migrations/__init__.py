"""What turns an object of an older format into today's, and the names of saved private state.

Each area's module has two tables.

`PRIVATE` maps a key in files to the private attribute that it holds. The keys are part of the
format, and outlive any renaming of the attributes. Fitted attributes need no row.

`STEPS` has rows of `(version, classes, step)`. For an object of one of those classes, or of any if
they are "*", in a file older than that version, `step(arguments, state)` edits the two dicts in
place before the object is made. `state` has the file's keys, and objects inside are made already.
An argument that is still missing takes today's default.
"""

from typing import Any

from gpulin._storage.migrations import models, online, records, selection, tables, text

FORMAT_VERSION = 3

_AREAS = (models, online, selection, tables, text, records)
PRIVATE: dict[str, str] = {key: name for area in _AREAS for key, name in area.PRIVATE.items()}
_STEPS = sorted((row for area in _AREAS for row in area.STEPS), key=lambda row: row[0])


def upgrade(version: int, name: str, arguments: dict[str, Any], state: dict[str, Any]) -> None:
    for since, classes, step in _STEPS:
        if version < since and (classes == "*" or name in classes.split()):
            step(arguments, state)
