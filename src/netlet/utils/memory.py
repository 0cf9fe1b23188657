"""Determine the memory limit for data, and parse and format sizes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

import psutil

from netlet.errors import InputError

_SIZE_PATTERN = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?)b?|b)\s*", re.IGNORECASE)
_PREFIXES = "kmgt"
CGROUP_MEMBERSHIP_FILE, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Version 2 (Slurm, systemd's MemoryMax and MemoryHigh, containers), then version 1.
_CGROUP_LIMIT_FILES = "memory.max", "memory.high", "memory.limit_in_bytes"


def read_cgroup_limits() -> Iterator[int]:
    """Yield the memory limits, in bytes, of this process's control group and of all its ancestors."""
    if not CGROUP_MEMBERSHIP_FILE.exists():
        return
    for line in CGROUP_MEMBERSHIP_FILE.read_text("utf-8", "surrogateescape").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group_path = Path(group.lstrip("/"))
        for directory, name in product((group_path, *group_path.parents), _CGROUP_LIMIT_FILES):
            with suppress(OSError, ValueError):  # the file is absent, or holds "max"
                yield int((CGROUP_ROOT / controllers / directory / name).read_bytes())


def read_resource_limits() -> Iterator[int]:
    """Yield the limits, in bytes, that `ulimit -v` and `ulimit -d` set, as Grid Engine and PBS do."""
    if psutil.LINUX:
        for resource in psutil.RLIMIT_AS, psutil.RLIMIT_DATA:
            if (limit := psutil.Process().rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit


def resolve_memory_limit(size: str | int | None) -> int:
    """Convert a size such as 500MB or 2GiB to bytes. None is half of the memory that the process may use."""
    if size is None:
        return min([int(psutil.virtual_memory().total), *read_cgroup_limits(), *read_resource_limits()]) // 2
    if isinstance(size, str) and (match := _SIZE_PATTERN.fullmatch(size)):
        number, prefix, binary = match.groups()
        power = _PREFIXES.index(prefix.lower()) + 1 if prefix else 0
        if byte_count := int(float(number) * (1024 if binary else 1000) ** power):
            return byte_count
    elif isinstance(size, int) and size > 0:
        return size
    raise InputError(f"the memory limit must be a size with a unit, such as 500MB or 4GB, got {size!r}")


def format_size(byte_count: float) -> str:
    """Format a size with three significant digits and a decimal unit, such as "1.5 GB"."""
    power = max(
        (power for power in range(len(_PREFIXES) + 1) if byte_count >= 999.5 * 1000 ** (power - 1)), default=0
    )
    return f"{byte_count / 1000**power:.3g} {['', *'kMGT'][power]}B"
