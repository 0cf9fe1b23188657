"""Fuzz the table reader: `python tests/support/fuzz_reader.py --seconds N [--seed S]`.

Each case is a generated table in a random format, often mutated. It is read whole, in chunks, and as for a
trained model. Every read must return a frame or raise `InputError`, with no warning and no native output.
A case depends only on its seed, so `--seed S --cases 1` repeats the failure that is saved as `S.input`.
"""

import argparse
import bz2
import csv
import faulthandler
import gzip
import io
import json
import logging
import lzma
import os
import sys
import tarfile
import tempfile
import time
import traceback
import warnings
import zipfile
from compression import zstd
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import count, islice
from pathlib import Path
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from workbooks import format_ods_row, write_ods, write_xls, write_xlsb, write_xlsx, write_zip

from netlet.data.frame_conversion import get_column_type
from netlet.data.reading import Pieces, Revised
from netlet.errors import InputError

NUMBER_FORMATS = """{:.0f}|{:.3f}|{:,.2f}|{:.2e}|{:05.0f}|${:,.2f}|({:.1f})|{:.1f}%|{:.1f} kg|${:.1f}K|{:.1f}m
|{:.0f} €|{:.1f} Mio. €|{:.0f}万円|{:.0f}:30|{:.0f}:02:03|{:.0f}h 30m|PT{:.0f}S|{:.0f} days 02:00:00|{:.0f}D
|Rs. {:.0f}|{:.1f} €/m²|="{:.0f}"|<{:.0f}|{:.0f}.02:03:04""".replace("\n", "").split("|")
DATE_FORMATS = """%Y-%m-%d|%d/%m/%Y|%m/%d/%y|%y/%m/%d|%d.%m.%y|%Y%m%d|%Y%m%d%H%M%S|%b-%y|%Y-%m|%d %B %Y|%YQ1
|%G-W%V-%u|%Y年%m月%d日|令和%y年%m月%d日|%Y-%m-%dT%H:%M:%SZ|%Y-%m-%d %H:%M+05:30|%Y-%m-%d %H:%M EST|%Y%m|%YM%m
|%Y-%m-%d %H:%M IST|%d/%m/%Y %I:%M %p|%Y-%m-%d %H:%M Europe/Berlin|%H:%M|%d%m%Y|%d-%b-%y %I.%M.%S %p
|%H:%M %d/%m/%Y""".replace("\n", "").split("|")
EDGE_CELLS = [
    *("", " ", "NA", "-", "?", "null", "#N/A", "#SPILL!", "Total", "Average", "Source: none", "kg", "(mm)"),
    *("inf", "-inf", "nan", "1e999", "1e-999", "1e99999999999K", "9" * 40, "-0", "007", "1,234", "1.234"),
    *("$ -", " -   ", "１２", "10²", "yes", "F", "0000-00-00", "0001-01-01", "9999-12-31 24:00", "99999999"),
    *("2023-02-30", "2024-03-31 02:30", "2024-01-01 00:00+23:59", "9999-12-31 23:59-12:00", "24:00", "P"),
    *('"', "a\nb", "\r", "\0", "\u200e", "*", "^a$", "İ", "column_1", "index", "x" * 300),
]
TYPED_EDGE_CELLS = [None, True, 0, -1, 0.5, 2**63, 1e300, datetime(1900, 1, 1), timedelta(days=2)]
ARROW_TYPES = [
    *(pa.uint64(), pa.int8(), pa.float32(), pa.date32(), pa.date64(), pa.time64("ns"), pa.duration("ms")),
    *(pa.decimal128(30, 2), pa.decimal256(50), pa.string_view(), pa.binary(), pa.timestamp("ms")),
    *(pa.timestamp("ns", zone) for zone in ("UTC", "+05:30", "-03:00", "Europe/Berlin", "tzutc()")),
]
BYTE_TOKENS = [
    *(bytes([byte]) for byte in b"\"',;\t \r\n\0{}[]:<>/-.09\xff"),
    *(b"null", b"\xef\xbb\xbf", b"99999999999", b"\r\n\r\n", b"\xff\xff\xff\x7f"),
]
OPTION_VALUES = {
    "ragged": [True],
    "literal_quotes": [True],
    "rename_duplicates": [True],
    "header": ["yes", "no"],
    "skip_rows": [0, 1, 3, 500],
    "header_rows": [1, 2, 3],
    "footer_rows": [0, 1, 500],
    "delimiter": [",", ";", "space", "^"],
    "decimal": ["point", "comma"],
    "date_order": ["dmy", "mdy", "ymd"],
    "date_format": ["%d%m%Y", "%s", "%Y-%m-%d %H:%M %Z", "%y%j", "%Y%Q"],
    "first_year": [1000, 1930, 8999],
    "time_zone": ["Europe/Berlin", "Asia/Kolkata"],
    "encoding": ["cp1252", "utf-16"],
    "json_orient": ["columns", "index"],
    "json_path": ["data"],
    **{option: ["a", "b"] for option in ("text", "number", "date", "labels", "keep")},
}
CASE_TIMEOUT_SECONDS = 120


def generate_column(random, row_count):
    scale, start = 10 ** random.randint(0, 9), datetime(random.choice([1930, 1999, 2024]), 1, 1)
    numbers = [round(random.uniform(-0.1, 1) * scale, 2) for _ in range(row_count)]
    times = [start + timedelta(minutes=random.randrange(10**6)) for _ in range(row_count)]
    number_format, date_format = random.choice(NUMBER_FORMATS), random.choice(DATE_FORMATS)
    decimal_marks = random.choice([{}, {}, str.maketrans(",.", ".,")])
    cells = random.choice(
        [
            numbers,
            [int(number) for number in numbers],
            times,
            [number > scale / 2 for number in numbers],
            random.choices(["red", "Red ", "New York", "Zürich", "Total"], k=row_count),
            *[[number_format.format(number).translate(decimal_marks) for number in numbers]] * 2,
            *[[moment.strftime(date_format) for moment in times]] * 2,
        ]
    )
    for _ in range(random.choice([0, 0, 0, 1, 1, 3, row_count])):
        cells[random.randrange(row_count)] = random.choice(EDGE_CELLS + TYPED_EDGE_CELLS)
    return cells


def generate_rows(random):
    """Return a header and data rows, with any of titles, extra header rows, totals and notes."""
    row_count, column_count = random.choice([1, 2, 5, 30, 30, 90, 400]), random.randint(1, 5)
    columns = [generate_column(random, row_count) for _ in range(column_count)]
    names = [random.choice(EDGE_CELLS) if random.random() < 0.05 else name for name in "abcde"[:column_count]]
    rows = [names, *map(list, zip(*columns, strict=True))]
    if random.random() < 0.2:
        divisor = random.choice([1, row_count])
        sums = [sum(cell for cell in cells if type(cell) in (int, float)) / divisor for cells in columns]
        rows.insert(random.choice([1, len(rows)]), [total or "Total" for total in sums])
    while random.random() < 0.25:
        extra_row = [random.choice([random.choice(EDGE_CELLS), None]) for _ in names]
        rows.insert(random.choice([0, 1, len(rows), random.randrange(len(rows))]), extra_row)
    return rows


def encode_csv(random, rows):
    buffer = io.StringIO()
    delimiter, line_end = random.choice(",,,;\t| "), random.choice(["\n", "\n", "\r\n", "\r"])
    csv.writer(buffer, delimiter=delimiter, lineterminator=line_end).writerows(rows)
    return buffer.getvalue().encode(random.choice([*["utf-8"] * 6, "utf-16", "cp1252", "cp932"]), "replace")


def encode_json(random, rows):
    names, body = list(map(str, rows[0])), rows[1:]
    records = [dict(zip(names, row, strict=True)) for row in body]
    if random.random() < 0.2:
        random.choice(records)[names[0]] = random.choice([[], [1, "x"], [10**30], {}, {"x": {"y": 1}}])
    if random.random() < 0.4:
        return "\n".join(json.dumps(record, default=str) for record in records).encode()
    labels = [str(random.choice([0, 1704067200000]) + 86_400_000 * index) for index in range(len(body))]
    columns = {name: [record[name] for record in records] for name in names}
    document = random.choice(
        [
            records,
            records[0],
            rows,
            columns,
            {"data": records, "meta": {"page": 1}},
            {"columns": names, "index": labels, "data": body},
            {"schema": {"primaryKey": ["index"]}, "data": records},
            dict(zip(labels, records, strict=True)),
            {name: dict(zip(labels, cells, strict=True)) for name, cells in columns.items()},
        ]
    )
    return json.dumps(document, default=str, indent=random.choice([None, 1])).encode()


def encode_workbook(random, rows):
    if random.random() < 0.5:
        merges = random.choice([[], [], ["A1:B1"], ["A2:A4"]])
        return write_xlsx(rows, merges, strings_to_formulas=random.random() < 0.5)
    rows = [[cell if type(cell) in (int, float) else str(cell or "")[:40] for cell in row] for row in rows]
    cells = {(i, j): cell for i, row in enumerate(rows) for j, cell in enumerate(row) if cell != ""}
    if random.random() < 0.6:
        return random.choice([write_xls, write_xlsb])(cells)
    return write_ods(*(format_ods_row(*row, repeat_count=random.choice([1, 1, 2])) for row in rows))


def build_arrow_array(random, cells):
    if random.random() < 0.3:
        arrow_type = random.choice(ARROW_TYPES)
        integers = [random.randrange(random.choice([100, 2**31, 2**63])) for _ in cells]
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return pa.array(
                map(Decimal, integers) if pa.types.is_decimal(arrow_type) else integers, arrow_type
            )
    try:
        array = pa.array(cells)
    except pa.ArrowException, OverflowError, TypeError:
        array = pa.array([None if cell is None else str(cell) for cell in cells])
    nested = pa.StructArray.from_arrays([array], ["field"])
    return random.choice([array, array, array, array.dictionary_encode(), nested])


def encode_columnar(random, rows):
    arrays = [build_arrow_array(random, cells) for cells in zip(*rows[1:], strict=True)]
    table, buffer = pa.table(arrays, list(map(str, rows[0]))), io.BytesIO()
    if random.random() < 0.6:
        pyarrow.parquet.write_table(table, buffer, random.choice([20, 1000]), compression="none")
    else:
        with random.choice([pa.ipc.new_file, pa.ipc.new_stream])(buffer, table.schema) as writer:
            writer.write_table(table, random.choice([20, 1000]))
    return buffer.getvalue()


def encode_numpy(random, rows):
    dtype, buffer = random.choice(["f2", ">i4", "u8", "U5", "S3", "M8[D]", "m8[s]", "?", "c8"]), io.BytesIO()
    matrix = np.arange(len(rows) * len(rows[0])).reshape(len(rows), -1).astype(dtype)
    if random.random() < 0.5:
        np.save(buffer, matrix)
    else:
        np.savez(buffer, a=matrix, b=matrix[:, 0])
    return buffer.getvalue()


def compress_tar(data):
    buffer, member = io.BytesIO(), tarfile.TarInfo("table")
    member.size = len(data)
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


ENCODERS = [*[encode_csv] * 8, *[encode_json, encode_workbook, encode_columnar] * 3, encode_numpy]
COMPRESSORS = [
    lambda data: gzip.compress(data, mtime=0),
    lambda data: lzma.compress(data, preset=0),
    lambda data: write_zip({"table": data, "README": ""}),
    *(bz2.compress, zstd.compress, compress_tar),
]


def mutate_bytes(random, data):
    """Apply a few edits. A ZIP archive usually has one member edited, so that its checksums stay valid."""
    if data.startswith(b"PK") and random.random() < 0.9:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = random.choice([*members, *[name for name in members if "sheet1" in name] * 8])
        return write_zip(members | {name: mutate_bytes(random, members[name])})
    result = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 5])):
        start, token = random.randint(0, len(result)), random.choice([*BYTE_TOKENS, random.randbytes(1)])
        fragment = result[start : start + random.randint(1, 40)]
        length, replacement = random.choices(
            [(len(token), token), (0, token), (len(fragment), b""), (0, fragment), (len(result), b"")],
            weights=[6, 3, 1, 1, 1],
        )[0]
        result[start : start + length] = replacement
    return bytes(result)


def generate_case(seed):
    """Return the bytes of a valid training file, the bytes of the file to fuzz, and the reader's options."""
    random = Random(seed)
    rows = generate_rows(random)
    training_data = encode_csv(random, rows if random.random() < 0.7 else generate_rows(random))
    data = random.choice(ENCODERS)(random, rows)
    if random.random() < 0.4:
        data = mutate_bytes(random, data)
    if random.random() < 0.1:
        data = random.choice(COMPRESSORS)(data)
        data = mutate_bytes(random, data) if random.random() < 0.3 else data
    names = random.sample(list(OPTION_VALUES), random.choice([0, 0, 1, 1, 3]))
    options = {name: random.choice(OPTION_VALUES[name]) for name in names}
    return training_data, data, options | ({"keep": [options["keep"]]} if "keep" in options else {})


def read_case(training_path, path, options):
    with suppress(InputError):
        Pieces(path, None, **options).read_all()
    with suppress(InputError):
        chunks = Pieces(path, 40_000, **options)
        try:
            list(chunks)
        except Revised:
            list(chunks)
    with suppress(InputError):
        training = Pieces(training_path, None)
        types = {column.name: get_column_type(column.dtype) for column in training.read_all()}
        Pieces(path, None, types=types, style=training.style, **options).read_all()


@contextmanager
def reject_native_output():
    """Raise if native code, such as a Rust panic handler, writes to the standard error descriptor."""
    original_descriptor = os.dup(2)
    with tempfile.TemporaryFile() as capture:
        os.dup2(capture.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original_descriptor, 2)
            os.close(original_descriptor)
        capture.seek(0)
        if output := capture.read(400):
            raise RuntimeError(f"unexpected output on standard error: {output!r}")


def run_case(seed, output_directory):
    """Return the traceback of a failure, or None. A failing input stays in `output_directory`."""
    with warnings.catch_warnings(action="ignore"):
        training_data, data, options = generate_case(seed)
    training_path, path = output_directory / f"{seed}.training", output_directory / f"{seed}.input"
    training_path.write_bytes(training_data)
    path.write_bytes(data)  # written first, so that it remains if the process aborts
    try:
        with warnings.catch_warnings(action="error"), reject_native_output():
            read_case(training_path, path, options)
    except KeyboardInterrupt:
        raise
    except BaseException:  # a Rust panic is not an `Exception`
        return f"seed {seed}, options {options}\n{traceback.format_exc(limit=-6)}"
    training_path.unlink()
    path.unlink()
    return None


def run_cases(first_seed, seconds, output_directory, max_cases=None):
    """Yield the result of `run_case` for consecutive seeds, until `seconds` have elapsed."""
    deadline = time.monotonic() + seconds
    for seed in islice(count(first_seed), max_cases):
        yield run_case(seed, output_directory)
        if time.monotonic() > deadline:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long to run")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--cases", type=int, help="the maximum number of cases")
    arguments = parser.parse_args()
    logging.getLogger("netlet").setLevel(logging.CRITICAL)
    output_directory = Path(tempfile.mkdtemp(prefix="netlet-fuzz-"))
    print(f"failing inputs are saved in {output_directory}", flush=True)
    faulthandler.enable(sys.stdout)
    case_count = failure_count = 0
    for failure in run_cases(arguments.seed, arguments.seconds, output_directory, arguments.cases):
        faulthandler.dump_traceback_later(CASE_TIMEOUT_SECONDS, file=sys.stdout, exit=True)
        case_count += 1
        if failure:
            failure_count += 1
            print(failure, flush=True)
    print(f"{case_count:,} cases, {failure_count:,} failures")
    if not failure_count:
        output_directory.rmdir()
    sys.exit(failure_count > 0)


if __name__ == "__main__":
    main()
