import polars as pl
import pytest

from netlet.data.reading import ReadOptions
from netlet.data.reading.formats import csv_fast_path
from netlet.data.reading.raw_table import ReadContext
from netlet.errors import InputError
from netlet.utils.log import forward_messages

CLEAN_CSV = "n,x,code,word\n" + "".join(f"{i},{i / 8},{i:04},{'w' * (i % 3)}\n" for i in range(1000))


def test_clean_file_uses_the_fast_path(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_fast_path, "MIN_FILE_BYTES", 0)
    path = tmp_path / "a [1].csv"
    path.write_text("Title\n" + CLEAN_CSV + "\n")
    logged_messages, schema = [], pl.Schema({"0": pl.Int64, "1": pl.Float64, "2": pl.String, "3": pl.String})
    with forward_messages(logged_messages.append):
        raw_table = csv_fast_path.try_fast_path(
            path, ReadContext(ReadOptions(), guess_schema=lambda _: schema)
        )
    assert raw_table.frame.schema == schema
    assert (len(raw_table.frame), len(logged_messages)) == (1000, 1)


@pytest.mark.parametrize("options", [{}, {"text": "x"}, {"types": {"N": "text", "x": "number"}}])
@pytest.mark.parametrize(
    "data",
    [
        *(
            (CLEAN_CSV + last_row).encode("cp1252")
            for last_row in (
                *("", "007,1,2,w", "1.7,1,2,w", "NA,NA,2,w", "1,nan,2, w ", "1,x,2,w", "1,1,2,café"),
                *("1,1,2", "1,1,2,w,w", '1,1,2,"w,"\n1,1,2', '1,1,2,"w', ",,,\n\n", '1,"1,234",2,w'),
            )
        ),
        *(CLEAN_CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be")),
        CLEAN_CSV.replace(",", ";").replace(".", ",").encode(),
        CLEAN_CSV.replace("\n", "\r\n").encode(),
    ],
    ids=lambda data: str(data[-16:]),
)
def test_fast_path_matches_the_general_reader(read_content, logged_messages, monkeypatch, data, options):
    def get_outcome():
        logged_messages.clear()
        try:
            frame = read_content(data, **options)
        except InputError as error:
            return str(error)
        return frame.schema, frame.rows(), list(logged_messages)

    expected = get_outcome()
    monkeypatch.setattr(csv_fast_path, "MIN_FILE_BYTES", 0)
    assert get_outcome() == expected
