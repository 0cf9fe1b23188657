"""Null and boolean literals, and the Unicode normalization that precedes parsing."""

import re
import unicodedata
from collections.abc import Collection

import polars as pl

WHITESPACE = "\0 \t\r\n\u00a0\u202f\u3000\u200b\ufeff"
UNAMBIGUOUS_NULL_LITERALS = (
    "",
    "?",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "null",
    "(null)",
    r"\N",
)
_DASHES = ("-", "--", "–", "—", ".", "..")

TEXT_NULL_LITERALS = frozenset({*UNAMBIGUOUS_NULL_LITERALS, "NA", *_DASHES})
"""The literals that training may read as null in a text column.

`NA` and the dashes are categories in some columns, so they stay text at prediction. The encoder treats
them as missing unless they were categories in training.
"""

NULL_LITERALS = frozenset(
    {literal.lower() for literal in TEXT_NULL_LITERALS}
    | {"n.a.", "nat", "none", "nil", "missing", "unknown", "(blank)", "---", "-nan"}
    | {"0000-00-00", "0000-00-00 00:00:00"}  # MySQL
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {"#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data"}
)
"""The lower-case null literals of number, boolean and date columns, which match case-insensitively."""

_TRUE_LITERALS = ("true", "yes", "wahr", "vrai", "verdadero", "t", "y", "1", "1.0")
_FALSE_LITERALS = ("false", "no", "falsch", "faux", "falso", "f", "n", "0", "0.0")
BOOLEAN_BY_LITERAL = dict.fromkeys(_TRUE_LITERALS, True) | dict.fromkeys(_FALSE_LITERALS, False)
_LETTER_CODE = re.compile("[A-Z]{2,4}")


def select_null_literals(categories: Collection[str]) -> tuple[str, ...]:
    """Return the null literals of a text column whose other distinct values are `categories`.

    `NA` is a category among codes such as `US`, and a dash is a category among symbols such as `+`.
    """
    are_codes = sum(map(bool, map(_LETTER_CODE.fullmatch, categories))) > len(categories) / 2
    has_symbols = any(not (value[:1].isalnum() or any(map(str.isalnum, value))) for value in categories)
    return (*UNAMBIGUOUS_NULL_LITERALS, *(() if are_codes else ("NA",)), *(() if has_symbols else _DASHES))


def are_booleans(values: set[str]) -> bool:
    """Return whether lower-case `values` are booleans. `F` alone may mean female, and `N` north."""
    letters = {value for value in values if len(value) == 1 and value.isalpha()}
    has_full_word = any(len(value) > 1 and value.isalpha() for value in values)
    return values <= BOOLEAN_BY_LITERAL.keys() and (has_full_word or letters in ({"t", "f"}, {"y", "n"}))


_SUPERSCRIPT = "([0-9])([²³¹⁰-₉])"  # NFKC alone would turn 10² into 102
_REPLACEMENTS = {
    **dict(zip("٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹०१२३४५६७८९", "0123456789" * 3, strict=True)),
    **dict.fromkeys("\u2010\u2012", "-"),  # hyphen and figure dash
    **dict.fromkeys("\u061c\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069", ""),  # direction marks
}
_TRANSLATION = str.maketrans(_REPLACEMENTS)


def normalize_value(value: str) -> str:
    """Strip `value` and apply NFKC, which replaces full-width characters and no-break spaces."""
    if not value.isascii():
        value = unicodedata.normalize("NFKC", re.sub(_SUPERSCRIPT, r"\1^\2", value)).translate(_TRANSLATION)
    return value.strip(WHITESPACE)


def normalize_values(values: pl.Series) -> pl.Series:
    """Apply `normalize_value` to each of `values`."""
    if values.str.len_bytes().sum() != values.str.len_chars().sum():
        values = values.str.replace_all(_SUPERSCRIPT, "$1^$2").str.normalize("NFKC")
        values = values.str.replace_many(_REPLACEMENTS)
    return values.str.strip_chars(WHITESPACE)
