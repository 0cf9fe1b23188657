import pytest

from netlet import InputError, read_table
from netlet.cli import main
from netlet.utils.option_names import format_option, use_command_line_syntax


@pytest.mark.parametrize(
    ("value", "quote", "expected_keyword", "expected_flag"),
    [
        (None, False, "an_option=", "--an-option"),
        (True, False, "an_option=True", "--an-option"),
        (1, False, "an_option=1", "--an-option 1"),
        ("comma", False, "an_option='comma'", "--an-option comma"),
        ("a b", True, "an_option='a b'", "--an-option 'a b'"),
    ],
)
def test_format_option_uses_the_syntax_of_the_caller(value, quote, expected_keyword, expected_flag):
    with use_command_line_syntax():
        assert format_option("an_option", value, quote=quote) == expected_flag
    assert format_option("an_option", value, quote=quote) == expected_keyword


def test_reader_error_names_a_flag_on_the_command_line_and_a_keyword_in_python(tmp_path, capsys):
    path = tmp_path / "table.csv"
    path.write_text('x,y\n"1,234",a\n')
    with pytest.raises(SystemExit):
        main(["train", str(path), "--target", "y", "--out", str(tmp_path / "model")])
    assert "--decimal comma" in capsys.readouterr().err
    with pytest.raises(InputError, match="decimal='comma'"):
        read_table(path)
