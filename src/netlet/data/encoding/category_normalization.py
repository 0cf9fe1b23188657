"""Normalize category text, and group the spellings that denote the same category."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import cache, cached_property
from itertools import islice, product

import numpy as np
import polars as pl

from netlet.data.encoding.association import SpellingComparison
from netlet.data.encoding.privacy import MIN_COMMON_COUNT
from netlet.data.reading.column_names import clean_name
from netlet.data.reading.inference.literals import BOOLEAN_BY_LITERAL, WHITESPACE
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message

SHORT_WORDS = frozenset({"no", "ok", "on", "off"})
MAX_UNICODE_VARIANTS = 32  # per string
_MIN_VECTORIZED_COUNT = 100  # fewer strings are looked up in Python within the fixed cost of Polars

_SINGLETONS = {"\u03a9": "\u2126", "\u00c5": "\u212b"}  # NFC replaces the ohm and angstrom signs by letters
_WHITESPACE = re.compile(f"[{WHITESPACE}]+")
_INTEGER_AS_FLOAT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
# A leading zero or plus sign marks a code, such as `007` or `+49`, which is not matched by numeric value.
_NUMBER = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
# The similarity key of such an ID, as `39353` or `C39353`, is its integer value or its lower-case text.
_IDENTIFIER = "^(?:[1-9][0-9]{0,17}|[A-Za-z][A-Za-z0-9]{3,}[0-9])$"
# Formats differ in the separator and the zeros of a timestamp. Format 1 put a sheet's times on 1899-12-31.
_TIMESTAMP = re.compile(r"(?:(?:1899-12-31|(\d{4}-\d\d-\d\d))[ t])?(\d\d:\d\d:\d\d)(?:\.0+)?")


def is_categorical(series: pl.Series) -> bool:
    """Return whether `series` has a categorical dtype, whose values are never merged."""
    return isinstance(series.dtype, pl.Categorical | pl.Enum)


def collapse_whitespace(text: str) -> str:
    """Strip `text` and replace each run of whitespace by one space, exactly as the ONNX graph does."""
    if text.isprintable() and " " not in text:  # every other character of `WHITESPACE` is unprintable
        return text
    return _WHITESPACE.sub(" ", text).strip(" ")


def normalize_label(text: str) -> str:
    """Return the stored form of `text`: with collapsed whitespace, in Unicode NFC."""
    return unicodedata.normalize("NFC", collapse_whitespace(text))


def normalize_text(text: str) -> str:
    """Remove the differences that file formats introduce: whitespace, Unicode form, and `1.0` for `1`."""
    if text.isascii() and text.isalnum():
        return text
    text = normalize_label(text)
    return match[1] if "." in text and (match := _INTEGER_AS_FLOAT.fullmatch(text)) else text


def list_equivalent_spellings(text: str) -> list[str]:
    """List the spellings with collapsed whitespace that `normalize_text` maps to the same text as `text`."""
    normalized = normalize_text(text)
    spellings = [normalized, collapse_whitespace(text)]
    if _INTEGER_AS_FLOAT.fullmatch(f"{normalized}.0"):
        spellings.append(f"{normalized}.0")
    elif not normalized.isascii():
        forms = (_list_unicode_forms(character) for character in normalized)
        spellings.append(unicodedata.normalize("NFD", normalized))
        spellings += map("".join, islice(product(*forms), MAX_UNICODE_VARIANTS))
    return list(dict.fromkeys(spellings))


@cache
def _list_unicode_forms(character: str) -> list[str]:
    """List the canonically equivalent forms of `character`: composed, partly composed and decomposed."""
    decomposed = unicodedata.normalize("NFD", character)
    forms = [character, decomposed, *_SINGLETONS.get(character, "")]
    for index in range(1, len(decomposed)):  # as Windows-1258 writes Vietnamese: one accent is separate
        base = unicodedata.normalize("NFC", decomposed[:index] + decomposed[index + 1 :])
        forms.append(base + decomposed[index])
    return [form for form in dict.fromkeys(forms) if unicodedata.normalize("NFC", form) == character]


def parse_number(text: str) -> Decimal | None:
    """Return the exact value of `text`, or None if it is not a plain numeric literal."""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def make_category_key(text: str) -> str:
    """Return a key that is equal for variants such as `Male`, `male ` and `male.`.

    Short codes, such as `mW`, remain case-sensitive.
    """
    if text.isascii() and (text.isalnum() if len(text) > 4 else text.isdigit()):  # fast path
        return text.lower()
    text = unicodedata.normalize("NFKC", clean_name(normalize_text(text)))
    folded = text.casefold().removesuffix(".")
    has_regular_case = text.islower() or text.isupper() or text.istitle()
    is_word = len(text) > 4 or (has_regular_case and len(set(folded)) > 2) or folded in SHORT_WORDS
    return folded if is_word else text


class SpellingIndex:
    """Lookup of a category code by spelling. If several stored spellings match, the first is used."""

    def __init__(self, codes: Mapping[str, int]) -> None:
        self._by_text: dict[str, int] = {}
        self._by_key: dict[str | int | Decimal, int] = {}
        for text, code in codes.items():
            self._by_text.setdefault(normalize_text(text), code)
            self._by_key.setdefault(_make_similarity_key(text), code)
        self._by_text |= codes

    def find_equivalent(self, text: str) -> int | None:
        """Return the code that matches `text` exactly or after `normalize_text`, or None."""
        code = self._by_text.get(text)
        return self._by_text.get(normalize_text(text)) if code is None else code

    def find_similar(self, text: str) -> int | None:
        """Return the code that matches `text` by numeric value or by `make_category_key`, or None."""
        return self._by_key.get(_make_similarity_key(text))

    @cached_property
    def _identifier_keys(self) -> pl.Series:
        """The keys that a lower-case match of `_IDENTIFIER` can equal, as strings."""
        keys = [
            key if isinstance(key, str) else str(int(key))
            for key in self._by_key
            if isinstance(key, str) or (0 < key < 10**18 and key == int(key))
        ]
        return pl.Series(keys, dtype=pl.String)

    def remove_unknown_identifiers(self, texts: pl.Series) -> pl.Series:
        """Return `texts` without the IDs that match no code, so that those need no lookup in Python."""
        if len(texts) < _MIN_VECTORIZED_COUNT:
            return texts
        is_known = texts.str.to_lowercase().is_in(self._identifier_keys.implode())
        return texts.filter(is_known | ~texts.str.contains(_IDENTIFIER))

    def find_closest(self, text: str) -> int | None:
        """Return the code of an equivalent spelling, otherwise of a similar one, or None."""
        code = self.find_equivalent(text)
        return self.find_similar(text) if code is None else code


def _make_similarity_key(text: str) -> str | int | Decimal:
    """Return the numeric value of `text`, its canonical timestamp, or its category key."""
    if text.isascii() and text.isdigit() and len(text) < 20 and text[0] != "0":
        return int(text)  # equal to the `Decimal`, and faster to hash
    key = make_category_key(text)
    if key[:1].isalpha():  # neither a number nor a timestamp
        return key
    if ":" in key and (timestamp := _TIMESTAMP.fullmatch(key)):
        return " ".join(filter(None, timestamp.groups())).removesuffix(" 00:00:00")
    if (number := parse_number(key)) is None:
        return key
    if (
        len(key) > 15
        and "." in key
        and abs(number) < 2**24
        and float(float32_value := np.float32(key)) == float(key)
    ):
        return Decimal(str(float32_value))  # 0.10000000149011612 is the float32 0.1
    return number


def group_spellings(
    counts: Mapping[str, int], comparison: SpellingComparison | None = None
) -> list[list[str]]:
    """Group the spellings in `counts` into categories, sorted by key, with the most frequent spelling first.

    Spellings with the same `make_category_key` form one category, unless both are frequent and `comparison`
    finds a significant difference between their rows.
    """
    texts_by_key = {make_category_key(text): [text] for text in counts}
    if len(texts_by_key) == len(counts):
        return [texts_by_key[key] for key in sorted(texts_by_key) if key]
    variants: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        variants[make_category_key(text)][normalize_text(text)].append(text)
    variants.pop("", None)

    def is_common(texts: list[str]) -> bool:
        return sum(counts[text] for text in texts) >= MIN_COMMON_COUNT

    common_counts = (
        sum(map(is_common, key_variants.values()))
        for key_variants in variants.values()
        if len(key_variants) > 1
    )
    test_count = sum(count * (count - 1) // 2 for count in common_counts)
    categories: list[list[str]] = []
    for key in sorted(variants):
        first, *remaining = sorted(variants[key].values(), key=is_common, reverse=True)
        groups = [first]
        for texts in remaining:
            if comparison is None or key in BOOLEAN_BY_LITERAL or not is_common(texts):
                groups[0] += texts
                continue
            p_values = [comparison.compute_p_value(group, texts) for group in groups]
            if max(p_values) * test_count < comparison.significance_level:
                groups.append(texts)
            else:
                groups[p_values.index(max(p_values))] += texts
        categories += groups
    return categories


def report_merged_spellings(name: str, groups: Iterable[list[str]]) -> None:
    """Log the `groups` of the column `name` that have more than one spelling."""
    if merged := [" = ".join(map(repr, group)) for group in groups if len(group) > 1]:
        log_message(f"column {name!r}: merged spellings of one category: {format_truncated_list(merged)}")
