"""Open the table file inside gzip, bz2, xz or zstd compression, or inside a ZIP or tar archive."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import PurePosixPath
from typing import IO, Any, cast

from netlet.data.expansion import check_expansion
from netlet.data.reading.column_names import find_column
from netlet.data.reading.formats.signatures import COMPRESSED, TAR, UNSUPPORTED_ARCHIVES, ZIP
from netlet.data.reading.limits import CHUNK_BYTES
from netlet.data.reading.raw_table import NoTableError
from netlet.errors import InputError
from netlet.utils.formatting import format_truncated_list
from netlet.utils.option_names import format_option

_MAX_NESTING_DEPTH = 4
_WORKBOOK_MEMBER = re.compile(r"xl[/\\]workbook\.(xml|bin)|_rels/\.rels|content\.xml", re.IGNORECASE)
_DOCUMENTATION = re.compile(
    r"(readme|licen[cs]e|copying|notice)(\.(txt|\w\w))?|.*\.(md|rst|pdf|html?|docx?|png|jpe?g)"
    r"|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)


@contextmanager
def open_decompressed(file: IO[bytes], member_name: str | None) -> Iterator[IO[bytes]]:
    """Yield a seekable stream of the table inside `file`, or `file` itself if it is not compressed.

    `member_name` selects a file in an archive of several. Workbooks and `.npz` files are not unpacked.
    """
    with ExitStack() as stack:
        stream = file
        for _ in range(_MAX_NESTING_DEPTH + 1):
            head = stream.read(512)
            stream.seek(0)
            if compression := COMPRESSED.match(head):
                decompressor = import_module(f"compression.{compression.lastgroup}").open(stream)
                inner: IO[bytes] | None = io.BufferedReader(_ExpansionGuard(decompressor, file))
            elif head.startswith(ZIP):
                inner = _open_zip_member(stream, member_name)
            elif TAR.match(head):
                inner = _open_tar_member(stream, member_name)
            else:
                inner = None
            if inner is None:
                for signature, name in UNSUPPORTED_ARCHIVES.items():
                    if head.startswith(signature):
                        raise InputError(
                            f"it is a {name} archive, which netlet does not read; unpack it first"
                        )
                stream.seek(0)
                yield stream
                return
            stream = stack.enter_context(inner)
    raise InputError(f"it has archives nested deeper than the limit of {_MAX_NESTING_DEPTH}")


def check_zip_expansion(members: Collection[zipfile.ZipInfo]) -> None:
    """Check the declared sizes, which `zipfile` never reads beyond."""
    check_expansion(
        sum(member.file_size for member in members), sum(member.compress_size for member in members)
    )


def is_npz(archive: zipfile.ZipFile) -> bool:
    return all(name.endswith(".npy") for name in archive.namelist())


def _open_zip_member(stream: IO[bytes], member_name: str | None) -> IO[bytes] | None:
    archive = zipfile.ZipFile(stream)
    if is_npz(archive) or any(map(_WORKBOOK_MEMBER.fullmatch, archive.namelist())):
        return None
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    member = archive.getinfo(_select_member(names, member_name))
    if member.flag_bits & 1:
        raise InputError(f"{member.filename!r} in the ZIP archive is encrypted; unpack it first")
    check_zip_expansion([member])
    return archive.open(member)


def _open_tar_member(stream: IO[bytes], member_name: str | None) -> IO[bytes]:
    import tarfile

    archive = tarfile.TarFile(fileobj=stream)
    members = {member.name.removeprefix("./"): member for member in archive if member.isfile()}
    member = members[_select_member(members, member_name)]
    check_expansion(member.size, archive.offset)  # a sparse member is larger than the archive
    return cast(IO[bytes], archive.extractfile(member))


def _select_member(names: Collection[str], member_name: str | None) -> str:
    """Return the member that `member_name` names, or the only one that is not hidden or documentation."""
    names = [name for name in names if not re.search(r"(^|/)(\.[^./]|__MACOSX/|~\$|_SUCCESS$)", name)]
    if member_name:
        return find_column(member_name, names, "archive member")
    tables = [name for name in names if not _DOCUMENTATION.fullmatch(PurePosixPath(name).name)]
    if not tables:
        raise NoTableError("the archive has no table file")
    if len(tables) > 1:
        formatted_names = format_truncated_list((repr(name[-40:]) for name in tables), 3)
        raise InputError(
            f"the archive has {len(tables):,} files ({formatted_names}); "
            f"pass {format_option('member')}, or unpack it"
        )
    return tables[0]


class _ExpansionGuard(io.RawIOBase):
    """Reads from `decompressor`, and checks its output size against the position in `compressed_file`."""

    def __init__(self, decompressor: IO[bytes], compressed_file: IO[bytes]) -> None:
        self.decompressor, self.compressed_file = decompressor, compressed_file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read_checked(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Seek forward by reading, so that skipped data is checked too."""
        if whence == io.SEEK_END:
            while self._read_checked(CHUNK_BYTES):
                pass
        if whence != io.SEEK_SET:
            offset += self.decompressor.tell()
        while (distance := offset - self.decompressor.tell()) > 0 and self._read_checked(distance):
            pass
        return self.decompressor.seek(max(offset, 0))

    def _read_checked(self, size: int) -> bytes:
        data = self.decompressor.read(min(size, CHUNK_BYTES))
        check_expansion(self.decompressor.tell(), self.compressed_file.tell())
        return data
