"""A compressed or archived table is read like the plain file, and a table format's directory is rejected."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from compression import zstd

import polars as pl
import pytest
from workbooks import write_xlsx, write_zip

from netlet.data.reading import Pieces, read_table
from netlet.errors import InputError

FRAME = pl.DataFrame({"n": range(1000), "word": ["a", "b"] * 500})
CSV = FRAME.write_csv().encode()


def write_tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


COMPRESSORS = {
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
    "zip": lambda data: write_zip({"README.md": "a,b", "d/": "", "d/table": data, "__MACOSX/d/._table": "x"}),
    "gzip in zip": lambda data: write_zip({"table.gz": gzip.compress(data)}, zipfile.ZIP_STORED),
    "tar.gz": lambda data: gzip.compress(write_tar({"./._table": b"x", "./table": data})),
}


@pytest.mark.parametrize("writer", ["write_csv", "write_ndjson", "write_parquet", "write_ipc"])
@pytest.mark.parametrize("compressor", COMPRESSORS)
def test_compressed_table_is_read_in_memory_and_streamed(tmp_path, compressor, writer):
    getattr(FRAME, writer)(buffer := io.BytesIO())
    (path := tmp_path / "table").write_bytes(COMPRESSORS[compressor](buffer.getvalue()))
    frames = list(Pieces(path, 12_000))
    assert len(frames) > 1
    assert pl.concat(frames).equals(FRAME)
    assert read_table(path).equals(FRAME)


@pytest.mark.parametrize("compressor", ["xz", "zip"])
def test_compressed_workbook_is_read(read_content, compressor):
    assert read_content(COMPRESSORS[compressor](write_xlsx([["a", "b"], [1, 2]]))).rows() == [(1, 2)]


@pytest.mark.parametrize("write_archive", [write_zip, write_tar])
def test_archive_of_several_tables_needs_member(tmp_path, write_archive):
    (path := tmp_path / "archive").write_bytes(write_archive({"test.csv": b"a\n1\n", "train.csv": CSV}))
    with pytest.raises(InputError, match=r"2 files \('test.csv'.*member="):
        read_table(path)
    assert pl.concat(Pieces(path, 12_000, member="train.csv")).equals(FRAME)


def test_unsupported_archive_format_is_reported(read_content):
    with pytest.raises(InputError, match="7z archive"):
        read_content(b"7z\xbc\xaf\x27\x1c" + bytes(100))


@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "data/year=2025"])
@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_table_format_directory_is_rejected(tmp_path, marker, name, pattern):
    (tmp_path / marker).parent.mkdir()
    (tmp_path / marker).write_text("{}")
    FRAME.write_parquet(part := tmp_path / "data/year=2025/part-0.parquet", mkdir=True)
    with pytest.raises(InputError, match=f"{name}.* removed"):
        read_table(tmp_path / pattern)
    assert read_table(part).equals(FRAME)
