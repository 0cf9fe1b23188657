import gzip

import pytest

from netlet.errors import InputError

CLEAN_CSV = "name,city,size,count\nJosé,Zürich,1.5,10\nAnna,New York,,20\nChloé,Besançon,22.25,30\n"
ROWS = [("José", "Zürich", 1.5, 10), ("Anna", "New York", None, 20), ("Chloé", "Besançon", 22.25, 30)]
NAMES = ["name", "city", "size", "count"]


def transform_lines(transform):
    return "".join(transform(i, line) + "\n" for i, line in enumerate(CLEAN_CSV.splitlines()))


VARIANTS = {
    "clean": CLEAN_CSV,
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    **{name: CLEAN_CSV.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "cr cr lf": CLEAN_CSV.replace("\n", "\r\r\n"),
    "no last newline": CLEAN_CSV.rstrip(),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "pipes": CLEAN_CSV.replace(",", "|"),
    "decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "spaces": CLEAN_CSV.replace("New York,", '"New York",NA').replace(",", " "),
    "aligned": " "
    + CLEAN_CSV.replace("New York,", '"New York",NA').replace(",", "   ").replace("\n", " \n "),
    "padded": CLEAN_CSV.replace(",", " , "),
    "padded quotes": transform_lines(lambda i, line: '"' + line.replace(",", '" , "') + '" '),
    "sep line": "sep=;\n" + CLEAN_CSV.replace(",", ";"),
    "title": "Sizes, by city\n\n" + CLEAN_CSV,
    "padded title": "Sizes,,,\nExported:,2025-03-04,,\n,,,\n" + CLEAN_CSV,
    "comment with commas": "# made by a, b, c, d, e, f\n" + CLEAN_CSV,
    "margins": ",,,,,,\n" + transform_lines(lambda i, line: f",,{line},") + ",,,,,,\n\n",
    "blank lines": "\n" + CLEAN_CSV.replace("10\n", "10\n\n  \n,,,\n") + "\n\n",
    "rows end in a comma": transform_lines(lambda i, line: line + "," * (i > 0)),
    "header ends in a comma": transform_lines(lambda i, line: line + "," * (i == 0)),
    "write.csv": transform_lines(lambda i, line: f'"{i or ""}",{line}'),
    "write.table": transform_lines(lambda i, line: f"{i}," * (i > 0) + line).replace(",", "\t"),
    "pandas": transform_lines(lambda i, line: f"{i - 1 if i else 'Unnamed: 0'},{line}"),
    "note": CLEAN_CSV + "\nSource: a survey\n",
    "padded note": CLEAN_CSV + ",,,\nSource: a survey,,,\n",
    "total": CLEAN_CSV + "Total,,23.75,60\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_is_read_as_the_clean_table(read_content, variant):
    frame = read_content(VARIANTS[variant])
    assert (frame.columns, frame.rows()) == (NAMES, ROWS)


@pytest.mark.parametrize("variant", sorted(VARIANTS.keys() - {"blank lines"}))
def test_every_variant_gives_the_same_rows_at_prediction(read_content, variant):
    types = dict(zip(NAMES, ["text", "text", "number", "number"], strict=True))
    assert read_content(VARIANTS[variant], types=types)[NAMES].rows() == ROWS


def test_clean_file_logs_no_message(read_content, logged_messages):
    read_content(CLEAN_CSV)
    assert logged_messages == []


@pytest.mark.parametrize(
    ("variant", "expected_text"),
    [("title", "skip_rows="), ("cp1252", "encoding="), ("write.csv", "first column"), ("total", "'Total'")],
)
def test_detected_layout_or_encoding_logs_one_message(read_content, logged_messages, variant, expected_text):
    read_content(VARIANTS[variant])
    assert [expected_text in line for line in logged_messages] == [True]


def test_multiline_field_keeps_spaces_after_an_escaped_quote(read_content):
    assert read_content('a,b\n1, "x\n"" ,y"\n2,z\n')["b"].to_list() == ['x\n" ,y', "z"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("名前,身長\n山田太郎,170\n佐藤花子,158\n", "shift_jis"), ("name,€\n“a”,1\n", "cp1252")],
)
def test_legacy_encoding_is_detected(read_content, text, encoding):
    assert read_content(text.encode(encoding)).equals(read_content(text))


def test_encoding_option_is_applied_and_validated(read_content):
    data = "город,n\nМосква,1\n".encode("cp1251")
    assert read_content(data, encoding="cp1251").row(0, named=True) == {"город": "Москва", "n": 1}
    for invalid_encoding in ("utf-8", "klingon"):
        with pytest.raises(InputError, match="encoding="):
            read_content(data, encoding=invalid_encoding)


def test_quoted_fields_and_unquoted_inch_marks_are_parsed(read_content):
    text = 'a,b\n"x, ""y""\nz",1\n5" nail,2\n6" nail,\n'
    assert read_content(text).rows() == [('x, "y"\nz', 1), ('5" nail', 2), ('6" nail', None)]


@pytest.mark.parametrize("text", ['a,b\n1,x\n2,"y\n3,z\n', 'a,b\n1,x\n2,"y\n3,"z\n'])
def test_unmatched_quote_raises_unless_literal_quotes_is_set(read_content, text):
    with pytest.raises(InputError, match=r"line 3 .*literal_quotes="):
        read_content(text)
    assert read_content(text, literal_quotes=True).row(1) == (2, '"y')


@pytest.mark.parametrize(("row", "expected_row"), [("4,5", (4, 5, None)), ("4,5,6,7", (4, 5, 6))])
def test_ragged_row_raises_unless_ragged_is_set(read_content, logged_messages, row, expected_row):
    text = f'a,b,c,d\n"x,y",1,2,3\nz,{row}\nw,7,8,9\n'
    with pytest.raises(InputError, match=r"line 3 has \d field.* expected 4.*ragged="):
        read_content(text)
    assert read_content(text, ragged=True).row(1)[1:] == expected_row
    assert "line 3" in logged_messages[0]


def test_unquoted_decimal_comma_in_comma_delimited_file_raises(read_content):
    with pytest.raises(InputError, match="line 2 has 3 field"):
        read_content("a,b\n1,2,5\n2,3,5\n")


@pytest.mark.parametrize(
    ("text", "expected_values"),
    [
        ("x\n1,5\n2,5\n", [1.5, 2.5]),
        ("x\ngrey soil\nred soil\n", ["grey soil", "red soil"]),
        ("unit price\n1\n2\n", [1, 2]),
    ],
)
def test_single_column_is_not_split_at_commas_or_spaces(read_content, text, expected_values):
    assert read_content(text).rows() == [(value,) for value in expected_values]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("carat table\n0,23 55\n0,21 61\n", (0.23, 55)),
        ("x y\n100 128\n", (100, 128)),
        ('a,b\n1,"w\t\n, |\tz"\n2,"w\t\n, |\tz"\n', (1, "w\t\n, |\tz")),
        ('a , b\n"x "" , y" , ""\n"z" , "2"\n', ('x " , y', None)),
    ],
)
def test_delimiter_is_detected_when_fields_contain_other_candidates(read_content, text, row):
    assert read_content(text).row(0) == row


def test_delimiter_option_is_applied_and_validated(read_content):
    assert read_content("a:b\n1:x\n", delimiter=":").rows() == [(1, "x")]
    assert read_content("a b\nx,y 1\n", delimiter="space").rows() == [("x,y", 1)]
    with pytest.raises(InputError, match="delimiter="):
        read_content(CLEAN_CSV, delimiter="::")
