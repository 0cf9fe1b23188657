import pytest

from netlet.data.encoding.category_normalization import (
    group_spellings,
    make_category_key,
    report_merged_spellings,
)
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import forward_messages


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Male", "male "),
        ("RED", "red."),
        ("ｒｅｄ", "red"),
        ("No", "no"),
        ("New  York", "new york"),
        ("McDonald", "MCDONALD"),
    ],
)
def test_spellings_of_one_word_have_same_category_key(a, b):
    assert make_category_key(a) == make_category_key(b)


@pytest.mark.parametrize(
    ("a", "b"), [("mW", "MW"), ("Aa", "AA"), ("mHz", "MHz"), ("AABB", "aabb"), ("m", "M")]
)
def test_category_key_is_case_sensitive_for_short_codes(a, b):
    assert make_category_key(a) != make_category_key(b)


def test_most_frequent_spelling_comes_first_and_merge_is_reported():
    messages = []
    groups = group_spellings({"male ": 1, "Male": 5, "F": 2})
    assert groups == [["F"], ["Male", "male "]]
    with forward_messages(messages.append):
        report_merged_spellings("sex", groups)
    assert messages == ["column 'sex': merged spellings of one category: 'Male' = 'male '"]


def test_format_truncated_list_counts_omitted_items():
    assert format_truncated_list("abcd", 2) == "a, b and 2 more"
