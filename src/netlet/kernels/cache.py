"""The disk cache of compiled kernels. A missing, corrupt or unwritable cache only causes recompilation."""

import functools
import hashlib
import logging
import os
import pickle
import re
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import caching, compiler, serialize

from netlet.errors import InputError
from netlet.kernels.vectors import TARGET, VECTOR_BITS
from netlet.utils.atomic_write import write_atomically

MAX_IDLE_DAYS = 30  # a cache directory that is unused for longer is removed
_DIRECTORY_PATTERN = re.compile("kernels-[0-9a-f]{20}")
_CHECKSUM_BYTES = 32  # SHA-256
_logger = logging.getLogger("netlet")


def _get_cache_root() -> Path:
    """Return the parent of all cache directories, from the environment or the platform's default."""
    if configured_root := os.environ.get("NETLET_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(configured_root)))
    with suppress(RuntimeError):
        if (default_root := platformdirs.user_cache_path("netlet")).is_absolute():
            return default_root
    return Path(os.devnull)  # the user has no home directory, as in some containers


@functools.cache
def get_cache_directory(source_directory: Path) -> Path:
    """Return the cache directory for the kernels that are defined in `source_directory`.

    Its name is a hash of everything that the machine code depends on, so stale code is never loaded. Numba's
    cache key covers only the file that defines a function, not the files of its callees. The kernels in
    `source_directory` may depend only on that directory and on the top level of this package.
    """
    versions = (TARGET, VECTOR_BITS, numba.__version__, llvmlite.__version__, sys.version)
    settings = (numba.config.OPT, numba.config.BOUNDSCHECK, numba.config.DEBUGINFO_DEFAULT)
    digest = hashlib.sha256(repr((versions, settings)).encode())
    for source_path in sorted({*Path(__file__).parent.glob("*.py"), *source_directory.glob("*.py")}):
        digest.update(source_path.read_bytes())
    directory = _get_cache_root() / f"kernels-{digest.hexdigest()[:20]}"
    with suppress(OSError):
        os.utime(directory)  # the modification time records the last use
    return directory


@functools.cache
def _remove_idle_directories(root: Path) -> None:
    """Remove the cache directories under `root` that have not been used for MAX_IDLE_DAYS.

    Other versions and CPUs may use the same root, so only its age shows that a directory is obsolete.
    """
    cutoff_time = time.time() - MAX_IDLE_DAYS * 24 * 3600
    for directory in root.iterdir():
        with suppress(OSError):  # another process may be removing it too
            if _DIRECTORY_PATTERN.fullmatch(directory.name) and directory.stat().st_mtime < cutoff_time:
                shutil.rmtree(directory)


@functools.cache
def _log_compilation() -> None:
    """Log once that kernels are compiling. It is a warning because Python hides lower levels by default."""
    _logger.warning(
        "netlet is compiling kernels for this CPU. It takes a few seconds, and the result is cached."
    )


@functools.cache
def _log_unwritable_cache(root: Path) -> None:
    _logger.warning(
        f"netlet cannot write its kernel cache to {root}, so every run will compile the kernels. "
        "Set NETLET_CACHE_DIR to a writable directory."
    )


class KernelCacheFile(caching.NullCache):  # type: ignore[misc]
    """A Numba cache that stores one kernel in one file, which is written atomically.

    The file starts with a checksum of the remaining bytes, because corrupt machine code must never run.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached compilation result, or None if the file is missing or corrupt."""
        with suppress(OSError), self.path.open("rb") as file:
            checksum = file.read(_CHECKSUM_BYTES)
            payload = file.read()
            if checksum == hashlib.sha256(payload).digest():
                return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        _log_compilation()
        context.refresh()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Write the compilation result, or log a warning if the cache is not writable."""
        # The type annotation is a debug listing that is slow to serialize.
        payload = serialize.dumps(result._replace(type_annotation=None)._reduce())
        root = self.path.parent.parent
        with suppress(OSError):
            _remove_idle_directories(root)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(self.path) as temporary_path:
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
        except OSError, InputError:
            _log_unwritable_cache(root)
