"""Replace a file atomically: its path holds either the complete old file or the complete new one."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from netlet.errors import InputError

StrPath = str | os.PathLike[str]

# Suffixes that tell other programs a file's format, so that content of another format must not get one.
_FORMAT_SUFFIXES = frozenset(
    """.csv .tsv .txt .json .jsonl .ndjson .xml .yaml .yml .parquet .arrow .feather .orc .avro .npy .npz .mat
    .xls .xlsx .xlsm .xlsb .ods .db .sqlite .zip .tar .gz .bz2 .xz .zst .7z .html .htm .md .pdf .docx .png
    .jpg .jpeg .gif .svg .webp .mp4 .netlet .onnx .pkl .pickle .joblib .pt .pth .h5 .hdf5 .keras .pb .tflite
    .pmml .mlmodel .c .h .cpp .py .ipynb .js .java .rs .go .sql""".split()  # noqa: SIM905
)


def check_suffix(path: StrPath, content: str, allowed_suffixes: Sequence[str]) -> None:
    """Raise `InputError` if the suffix of `path` names a format other than that of the `content`."""
    suffix = Path(path).suffix.lower()
    if suffix in _FORMAT_SUFFIXES and suffix not in allowed_suffixes:
        expected = " or ".join(allowed_suffixes)
        raise InputError(f"cannot write {path}: {content} is written as {expected}, not as {suffix}")


def check_writable(path: StrPath) -> None:
    """Raise `InputError` if `write_atomically(path)` could not start. No file is created."""
    with _create_temporary_path(path):
        pass


@contextmanager
def write_atomically(path: StrPath, permissions_from: StrPath | None = None) -> Iterator[Path]:
    """Yield a temporary path to write to; when the block ends, that file replaces `path`.

    If the block fails, `path` stays as it was. An `OSError`, such as a full disk, becomes an `InputError`.
    The new file has the permissions of `permissions_from`, by default `path`, if that file exists.
    """
    with _create_temporary_path(path) as (temporary_path, target):
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())  # or a power failure could persist the rename without the data
        with suppress(FileNotFoundError):
            _copy_permissions(permissions_from or target, temporary_path)
        temporary_path.replace(target)


def _copy_permissions(source: StrPath, destination: Path) -> None:
    """Copy the mode, access control list, group and owner, as far as this user and the file system can."""
    status, mode_mask = os.stat(source), 0o777
    if hasattr(os, "chown"):
        try:
            os.chown(destination, -1, status.st_gid)
        except OSError:  # the old group's permissions must not apply to a different group
            mode_mask &= ~stat.S_IRWXG
        with suppress(OSError):
            os.chown(destination, status.st_uid, -1)
    with suppress(PermissionError):  # FAT and some network file systems have no permissions
        shutil.copystat(source, destination)
        os.utime(destination)
        destination.chmod(status.st_mode & mode_mask)


@contextmanager
def _create_temporary_path(path: StrPath) -> Iterator[tuple[Path, Path]]:
    """Yield a path in a hidden directory next to `path`, and `path` with its symbolic links resolved.

    The directory lets the temporary file have the target's name and the permissions of the umask. On Windows,
    `tempfile` would make it private, and would retry for hours in a read-only directory.
    """
    try:
        target = Path(os.path.realpath(path))
        with suppress(FileNotFoundError):  # `exists` would hide other errors, such as a name that is too long
            if not stat.S_ISREG(os.stat(path or ".").st_mode):
                raise InputError(f"cannot write {path}: it is a directory or a device, not a file")
        directory = target.parent / f".netlet-{os.urandom(6).hex()}"
        directory.mkdir(0o777 if os.name == "nt" else 0o700)
        try:
            yield directory / target.name, target
        finally:
            shutil.rmtree(directory, ignore_errors=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
