"""Arrow tables, and Parquet and Arrow IPC files, keep their typed values."""

import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from netlet.data.reading import Pieces, read_table
from netlet.data.reading.formats.arrow import convert_arrow_table
from netlet.errors import InputError


@pytest.mark.filterwarnings("ignore:Period.*B:FutureWarning")
@pytest.mark.parametrize(
    "frequency",
    ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-MON", "W-SAT", "B", "D", "h", "min", "s", "ns"],
)
def test_period_becomes_its_start_time(frequency):
    periods = pd.period_range("1969-12-20", periods=30, freq=frequency)
    actual = convert_arrow_table(pa.table(pd.DataFrame({"period": periods})))["period"]
    assert actual.cast(pl.Datetime("ns")).to_physical().to_list() == list(
        periods.start_time.as_unit("ns").asi8
    )


def test_extension_and_encoded_types_become_plain_values():
    key, instant = uuid.UUID(int=2**100 + 5), datetime(2025, 3, 4, 5, tzinfo=UTC)
    table = pa.table(pd.DataFrame({"bin": pd.cut([1], [0, 2]), "code": pd.Categorical([7.0])}))
    for name, array in {
        "key": pa.array([key.bytes], pa.uuid()),
        "document": pa.array(["{}"], pa.json_()),
        "flag": pa.array([2], pa.bool8()),
        "wide": pa.array([Decimal(10**45 + 1)], pa.decimal256(50, 0)),
        "event": pa.array([{"at": instant}], pa.struct({"at": pa.timestamp("s", "+05:30")})),
        "odd_offset": pa.array([instant], pa.timestamp("s", "-00:20")),
    }.items():
        table = table.append_column(name, array)
    frame = convert_arrow_table(table)
    assert frame.row(0) == ("(0, 2]", "7", str(key), "{}", True, str(10**45 + 1), instant, instant)
    assert frame.dtypes[:2] == [pl.Categorical, pl.Categorical]
    assert frame["event.at"].dtype.time_zone == "Asia/Kolkata"


def test_unnamed_index_is_kept_only_if_it_holds_dates():
    dated = pd.DataFrame({"a": [1]}, index=[date(2025, 3, 4)])
    assert convert_arrow_table(pa.table(dated)).to_dicts() == [{"a": 1, "index": date(2025, 3, 4)}]
    assert convert_arrow_table(pa.table(dated.set_axis(["row"]))).columns == ["a"]


def test_duplicate_column_names_are_rejected():
    with pytest.raises(InputError, match="two columns are named 'a'"):
        convert_arrow_table(pa.table([[1], [2]], names=["a", "a"]))


def write_ipc(table, path, open_writer):
    with open_writer(str(path), table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table, max_chunksize=70)


WRITERS = {
    "parquet": pq.write_table,
    "parquet without an Arrow schema": lambda table, path: pq.write_table(table, path, store_schema=False),
    "feather": lambda table, path: write_ipc(table, path, pa.ipc.new_file),
    "arrow stream": lambda table, path: write_ipc(table, path, pa.ipc.new_stream),
}


def read_in_memory_and_streamed(path, **options):
    expected, frames = read_table(path, **options), list(Pieces(path, 10_000, **options))
    assert len(frames) > 1
    assert pl.concat(frames).rows() == expected.rows()
    return expected


@pytest.mark.parametrize("writer", WRITERS)
def test_keys_remain_distinct(tmp_path, writer):
    keys = {
        "decimal": pa.array([Decimal(10**17 + i) for i in range(300)], pa.decimal128(18, 0)),
        "unsigned": pa.array([2**64 - 1 - i for i in range(300)], pa.uint64()),
        "uuid": pa.array([uuid.UUID(int=i).bytes for i in range(300)], pa.uuid()),
    }
    WRITERS[writer](pa.table(keys), path := tmp_path / "table")
    frame = read_in_memory_and_streamed(path, text=list(keys))
    assert frame.row(1) == (str(10**17 + 1), str(2**64 - 2), str(uuid.UUID(int=1)))


@pytest.mark.parametrize("writer", ["parquet", "feather", "arrow stream"])
def test_pandas_types_are_read_from_files(tmp_path, writer):
    columns = {
        "month": pd.period_range("2015-01", periods=300, freq="M"),
        "at": pd.date_range("2025-03-04 12:00+05:30", periods=300, freq="h"),
        "text_code": pd.Categorical(["1", "2"] * 150),
        "integer_code": pd.Categorical([1, 2] * 150),
    }
    table = pa.table(pd.DataFrame(columns, index=pd.date_range("2020-01-01", periods=300)))
    WRITERS[writer](table, path := tmp_path / "table")
    frame = read_in_memory_and_streamed(path)
    assert frame.drop("at").row(1) == (date(2015, 2, 1), "2", "2", date(2020, 1, 2))
    assert frame["at"].dt.epoch("s")[0] == columns["at"][0].timestamp()


def test_infinite_date_is_missing(tmp_path, logged_messages):
    pq.write_table(pa.table({"until": pa.array([2**31 - 1, 1], pa.date32())}), path := tmp_path / "table")
    assert read_table(path, notify=logged_messages.append)["until"].to_list() == [None, date(1970, 1, 2)]
    assert "outside the years 1 to 9999" in logged_messages[0]


def test_parquet_with_128_bit_integers_is_read(tmp_path):
    pl.DataFrame({"key": [2**100 + i for i in range(900)]}).write_parquet(path := tmp_path / "table")
    assert read_in_memory_and_streamed(path, text="key")["key"][1] == str(2**100 + 1)


@pytest.mark.parametrize("writer", ["parquet", "feather"])
def test_invalid_utf8_is_rejected(tmp_path, writer):
    table = pa.table({"text": pa.array([b"\xff"]).view(pa.string()), "key": pa.array([bytes(16)], pa.uuid())})
    WRITERS[writer](table, path := tmp_path / "table")
    with pytest.raises(InputError, match="corrupt"):
        read_table(path)
