"""Random tables that are written in random CSV dialects are read back unchanged."""

import csv
import gzip
import io
from datetime import date

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from netlet.errors import InputError

DATE_ORDER_BY_FORMAT = {
    "%Y-%m-%d": None,
    "%d/%m/%Y": "dmy",
    "%m/%d/%Y": "mdy",
    "%d.%m.%Y": None,
    "%d %b %Y": None,
}
STRATEGY_BY_TYPE = {
    int: st.integers(-(10**9), 10**9),
    float: st.integers(-(10**9), 10**9).map(lambda cents: cents / 100),
    bool: st.booleans(),
    date: st.dates(date(1900, 1, 1), date(2100, 1, 1)),
    str: st.text("abé ,;|\t\"'\n7", max_size=8).map(lambda text: f"w{text}z"),
}


@st.composite
def generate_rows(draw):
    """Draw the rows of a table, of which at least one has no missing value."""
    value_types = draw(st.lists(st.sampled_from(list(STRATEGY_BY_TYPE)), min_size=2, max_size=6))
    complete_row = st.tuples(*(STRATEGY_BY_TYPE[value_type] for value_type in value_types))
    nullable_row = st.tuples(
        *(st.none() | STRATEGY_BY_TYPE[value_type] for value_type in value_types)
    ).filter(lambda row: set(row) != {None})
    return draw(st.permutations([draw(complete_row), *draw(st.lists(nullable_row, max_size=12))]))


@st.composite
def generate_file(draw, rows):
    """Draw a CSV encoding of `rows`. Return its bytes, column names, reader options and delimiter."""

    def draw_choice(*choices):
        return draw(st.sampled_from(choices))

    decimal, date_format, null_literal = (
        draw_choice("point", "comma"),
        draw_choice(*DATE_ORDER_BY_FORMAT),
        draw_choice("", "NA", "N/A", "null", "-"),
    )
    thousands_separator = draw_choice("", " ", "'", "," if decimal == "point" else ".")
    separator_translation = str.maketrans({",": thousands_separator, ".": "." if decimal == "point" else ","})
    unit_template, boolean_literals = (
        draw_choice("{}", "${}", "{} €", "{} kg"),
        draw_choice(("false", "true"), ("NO", "YES"), ("False", "True")),
    )
    formatter_by_type = {
        int: lambda x: unit_template.format(f"{x:,}".translate(separator_translation)),
        float: lambda x: unit_template.format(f"{x:,.2f}".translate(separator_translation)),
        bool: boolean_literals.__getitem__,
        date: lambda x: x.strftime(date_format),
        str: str,
        type(None): lambda x: null_literal,
    }
    delimiter, padding, margin = draw_choice(*",;\t|"), draw_choice("", " "), draw_choice([], [""])
    names = [f"name {j}" for j in range(len(rows[0]))]
    table = [names, *([formatter_by_type[type(x)](x) for x in row] for row in rows)]
    empty_row = [""] * (len(names) + 2 * len(margin))
    text = io.StringIO()
    text.write(draw_choice("", f"sep={delimiter}\n"))
    quoting = draw_choice(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    writer = csv.writer(text, delimiter=delimiter, lineterminator=draw_choice("\n", "\r\n"), quoting=quoting)
    writer.writerows(draw_choice([], [["Survey"], []], [["Survey", *empty_row[1:]], empty_row]))
    writer.writerows([*margin, *(padding + value + padding for value in row), *margin] for row in table)
    writer.writerows(draw_choice([], [[]], [empty_row]))
    encoding = draw_choice("utf-8", "utf-8-sig", "utf-16", "cp1252")
    data = text.getvalue().encode(encoding)
    # An option is passed only where the file may be ambiguous.
    options = {
        "date_order": DATE_ORDER_BY_FORMAT[date_format],
        "decimal": decimal if thousands_separator in (",", ".") else None,
    }
    options["encoding"] = (
        encoding if encoding == "cp1252" else None
    )  # a few accents match other encodings too
    return draw_choice(data, gzip.compress(data, mtime=0)), names, options, delimiter


@settings(
    max_examples=200,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.data())
def test_read_table_recovers_random_table_in_random_dialect(read_content, data):
    rows = data.draw(generate_rows())
    content, names, options, delimiter = data.draw(generate_file(rows))
    try:
        frame = read_content(content, **options)
    except InputError as error:  # the delimiter may be ambiguous if text values contain other delimiters
        if "delimiter=" not in str(error):
            raise
        frame = read_content(content, delimiter=delimiter, **options)
    assert (frame.columns, frame.rows()) == (names, rows)
