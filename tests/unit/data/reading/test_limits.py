"""Oversized input is rejected with one line, before the memory is allocated."""

import bz2
import gzip
import io
import json
import lzma
import struct
import subprocess
import sys
from compression import zstd

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from workbooks import write_raw_xlsx, write_xlsx, write_zip

from netlet.data import expansion
from netlet.data.reading import Pieces, limits, read_table
from netlet.errors import InputError

REPETITIVE_CSV = b"a,b\n" + b"1,2\n" * 100_000
DISTINCT_KEYS = "".join(f'{{"y": 1, "tags": {{"k{i}": 1}}}}\n' for i in range(15_000)).encode()


def write_bytes(write, *arguments, **keywords):
    write(buffer := io.BytesIO(), *arguments, **keywords)
    return buffer.getvalue()


@pytest.fixture(params=["in memory", "streamed", "standard input", "streamed standard input"])
def read_input(request, tmp_path, monkeypatch):
    def read_input(data):
        (path := tmp_path / "input").write_bytes(data)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        source = "-" if "input" in request.param else path
        return pl.concat(Pieces(source, 300_000)) if "streamed" in request.param else read_table(source)

    return read_input


EXPANDING_FILES = {
    "gzip": lambda: gzip.compress(REPETITIVE_CSV),
    "bz2": lambda: bz2.compress(REPETITIVE_CSV[:4] + b"1" * 400_000),
    "xz": lambda: lzma.compress(REPETITIVE_CSV, preset=0),
    "zstd": lambda: zstd.compress(REPETITIVE_CSV),
    "zip": lambda: write_zip({"table.csv": REPETITIVE_CSV}),
    "xlsx": lambda: write_raw_xlsx("<row><c><v>1</v></c></row>" * 100_000),
    "xlsx shared strings": lambda: write_xlsx([["x" * 30_000]] * 100),
    "npz": lambda: write_bytes(np.savez_compressed, a=np.zeros(100_000)),
    "parquet rows": lambda: write_bytes(pl.select(a=pl.repeat(1, 10**6)).write_parquet, row_group_size=10**6),
    "parquet strings": lambda: write_bytes(
        lambda file: pq.write_table(pa.table({"a": ["x" * 10**6]}), file, compression="zstd")
    ),
    "arrow": lambda: write_bytes(pl.select(a=pl.repeat(1, 10**6)).write_ipc, compression="zstd"),
}


@pytest.mark.parametrize("name", EXPANDING_FILES)
def test_expansion_ratio_is_limited_above_the_threshold(read_input, monkeypatch, name):
    monkeypatch.setattr(expansion, "EXPANSION_THRESHOLD_BYTES", 100_000)
    with pytest.raises(InputError, match="ratio above the limit of 200"):
        read_input(EXPANDING_FILES[name]())


def test_highly_compressible_table_is_read_below_the_threshold(read_content):
    assert read_content(EXPANDING_FILES["zstd"]()).shape == (100_000, 2)


def test_workbook_part_larger_than_declared_is_rejected(read_content):
    data = bytearray(write_raw_xlsx("<row><c><v>1</v></c></row>" * 100))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 50)  # the sheet's uncompressed size
    with pytest.raises(InputError, match="corrupt"):
        read_content(bytes(data))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("newline", [b"\n", b"\r"])
def test_line_length_limit_is_exact(read_input, monkeypatch, compress, newline):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 80_000)
    rows = [b"a,b", *[b"1,x"] * 100, b"1," + b"x" * 79_998, b"1,x"]
    assert read_input(compress(newline.join(rows))).height == 102
    rows[-2] += b"x"
    with pytest.raises(InputError, match="line longer than the limit"):
        read_input(compress(newline.join(rows)))


@pytest.mark.parametrize(("opening", "closing"), [(b'{"a":', b"}"), (b"[", b"]")])
def test_json_depth_is_limited(read_input, opening, closing):
    def nest(depth):
        return (b'{"y": 1, "a":' + opening * depth + b"1" + closing * depth + b"}\n") * 3

    assert read_input(nest(150)).height == 3
    with pytest.raises(InputError, match="nested deeper than the limit of 200"):
        read_input(nest(300))


def test_distinct_json_keys_are_limited(read_input):
    with pytest.raises(InputError, match="distinct keys, over the limit"):
        read_input(gzip.compress(DISTINCT_KEYS))


def test_wide_json_records_are_read(read_content):
    assert read_content(json.dumps([{f"k{i}": i for i in range(1100)}] * 2)).shape == (2, 1100)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_command_line_rejects_oversized_files_within_3_gb(tmp_path):
    files = {
        "far.xlsx": write_raw_xlsx(
            '<row><c r="A1"><v>1</v></c></row><row><c r="CQ1000000"><v>1</v></c></row>'
        ),
        "keys.jsonl": DISTINCT_KEYS,
        "line.gz": gzip.compress(b"x" * 2**20) * 4096,
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    script = """
        ulimit -v 3000000
        export POLARS_MAX_THREADS=2 OMP_NUM_THREADS=2  # each thread reserves address space
        for file; do "$0" -m netlet train "$file" --target y --out m.netlet; done
    """
    command = ["sh", "-c", script, sys.executable, *files]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ["the limit of" in line for line in result.stderr.splitlines()] == [True] * len(files)
