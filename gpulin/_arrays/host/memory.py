"""How much memory the process may still take."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Asking the system takes longer than a job that needs less than this.
MIN_CHECKED_BYTES = 1 << 26

_PROC = Path("/proc")
# By the type of the file system: a group's limit, and its statistic for what it cannot drop.
_CGROUP_FILES = {
    "cgroup2": ("memory.max", "anon"),
    "cgroup": ("memory.limit_in_bytes", "total_rss"),
}


def free_host_bytes() -> int:
    """The least that the system, `ulimit` or any container around the process leaves."""
    return max(min([_system_room(), *_ulimit_rooms(), *_container_rooms()]), 0)


def require_host_memory(size: int, purpose: str, advice: str) -> None:
    """Refuse a job before it allocates, because the system may kill it and raise nothing."""
    if size >= MIN_CHECKED_BYTES:
        require_room(size, free_host_bytes(), purpose, advice)


def require_address_space(size: int, purpose: str, advice: str) -> None:
    """For zeros that are never written, which a container does not count."""
    if size >= MIN_CHECKED_BYTES:
        require_room(size, min([_system_room(), *_ulimit_rooms()]), purpose, advice)


def require_room(size: int, free: int | None, purpose: str, advice: str, on: str = "cpu") -> None:
    if free is not None and size > free:
        raise MemoryError(
            f"{purpose} needs about {size / 2**30:,.2f} GiB of memory on {on}, where "
            f"{free / 2**30:,.2f} GiB is free. {advice}"
        )


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _statistic(path: Path, name: str) -> int | None:
    found = re.search(rf"^{name}:?\s+(\d+)( kB)?", _read(path), re.MULTILINE)
    return int(found[1]) * (1024 if found[2] else 1) if found else None


def _system_room() -> int:
    import psutil

    return psutil.virtual_memory().available


def _ulimit_rooms() -> Iterator[int]:
    if sys.platform == "win32":
        return
    import resource

    for kind, taken in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit - (_statistic(_PROC / "self/status", taken) or 0)


def _container_rooms() -> Iterator[int]:
    for folder, kind in _control_groups():
        limit_file, taken = _CGROUP_FILES[kind]
        if (limit := _read(folder / limit_file).strip()).isdecimal():
            # Not the group's whole usage, which counts caches that it can drop.
            yield int(limit) - (_statistic(folder / "memory.stat", taken) or 0)


def _control_groups() -> Iterator[tuple[Path, str]]:
    """The folder and version of the process's group, and of each visible one around it."""
    groups = {}
    for controllers, path in re.findall(r"(?m)^\d+:([^:]*):(.*)", _read(_PROC / "self/cgroup")):
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    mounts = r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)"
    for root, mount, kind, options in re.findall(mounts, _read(_PROC / "self/mountinfo")):
        if kind in groups and (kind == "cgroup2" or "memory" in options.split(",")):
            # A container may mount only its own part of the tree.
            own = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
            yield from ((mount / group, kind) for group in (own, *own.parents))
