"""Recognize text that looks like dates or numbers although the reader cannot parse it."""

import re
from collections.abc import Sequence

import polars as pl

from netlet.data.reading.inference import dates, durations, numbers
from netlet.data.reading.inference.calendar_names import MONTH_BY_NAME
from netlet.data.reading.inference.literals import normalize_value
from netlet.data.reading.options import ColumnType
from netlet.utils.option_names import format_option

_SAMPLE_SIZE = 40
_YEAR = "(?:19|20)[0-9]{2}"
_SEPARATOR = "[^0-9a-z]{1,3}"
_NUMERIC_DATE = (
    rf"^\W{{0,2}}(?:{_YEAR}{_SEPARATOR}[0-9]{{1,2}}{_SEPARATOR}[0-9]{{1,2}}"
    rf"|[0-9]{{1,2}}{_SEPARATOR}[0-9]{{1,2}}{_SEPARATOR}{_YEAR}"
    rf"|[0-9]{{1,2}}[. -]+[^\W\d_]{{3,}}[., -]+{_YEAR}|{_YEAR}[. ]+[^\W\d_]{{3,}}[. ]+[0-9]{{1,2}}"
    rf"|{_YEAR}-?w[0-9]{{2}}|[0-9]{{1,2}}月[0-9]{{1,2}}日|date\(-?[0-9]{{9,13}}"
    rf"|(?:[0-3][0-9][01][0-9]|[01][0-9][0-3][0-9]){_YEAR}"
    r"|(?:q[1-4]\W{0,2}|[1-4]q)(?:fy)?[0-9]{2})(?![0-9])(?![-_/][0-9a-z]{3})"
)
_NUMBER = rf"(?:{numbers.CURRENCY} ?)?[+−-]?[0-9][0-9.,']*"
_UNIT = r"(?:[°%/]|[^\W\d_]){1,12}[23]?[.]?"
_APPROXIMATE_NUMBER = (  # compiled on first use, which a clean table never needs
    rf"(?:[<>≤≥~≈±]=? ?|ca[.] |approx[.] |about |Rs[.]? ?){_NUMBER} ?(?:{_UNIT})?"  # <5, ~12 kg
    rf"|{_NUMBER}(?: {_UNIT}(?: {_UNIT})?|(?!st|nd|rd|th)[a-z]{{2,4}}| ?[*+%]+| ?{numbers.CURRENCY})"
    rf"|[0-9]+[.,][0-9]+ ?{_UNIT}|[0-9]{{1,3}}[KMB]|{numbers.CURRENCY} ?[0-9][0-9.,]*\S{{0,8}}"
    rf"|{_NUMBER} ?(?:{_UNIT})? ?(?:±|[+]/-| - |–| to ) ?{_NUMBER} ?(?:{_UNIT})?"  # 5 ± 1, 5 - 7 kg
    r"|[0-9]+[.][0-9]+ ?[-/] ?[0-9.]+|(?:[0-9]+ ?)?[0-9]+[/⁄][0-9]{1,3}|[0-9]{1,2}' ?[0-9]{1,2}(?:\"|'')?"
    r"|[0-9]{1,3}(?:[.,][0-9]{3})*[.,][0-9]+"  # both decimal separators in one column
    r"|(?:\W{1,3}|[A-Z]{1,3} |RM)[0-9,]+[.][0-9]+\W{0,2}|[0-9,]+[.][0-9]+[^0-9.]{1,12}[0-9]{0,3}"  # R 5.5
    r"|-?[0-9.,]+ ?[×x*] ?10\^.{1,4}"
    r'|="[1-9][0-9]{0,8}"|[0-9]{1,3}° ?[0-9]{1,2}\W.{0,12}'
)


def detect_unparsed_type(texts: Sequence[str]) -> ColumnType | None:
    """Return "date" or "number" if most of the distinct `texts` look like that type."""
    sample = [normalize_value(text[:100]) for text in texts[:: len(texts) // _SAMPLE_SIZE + 1]]
    candidates, threshold = [text for text in sample if re.search("[0-9]", text)], 0.8 * len(sample)
    if len(candidates) < max(threshold, 5):
        return None
    if sum(_looks_like_date(text.lower()) for text in candidates) >= threshold:
        return "date"
    is_number = [
        bool(re.fullmatch(_APPROXIMATE_NUMBER, text)) or durations.is_time(text) for text in candidates
    ]
    plain_count = sum(text.isdecimal() for text in candidates)  # alone, these are codes such as `007`
    return "number" if sum(is_number) >= max(threshold - plain_count, 0.2 * len(sample)) else None


def _looks_like_date(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text)
    has_month = 0 < len(words) <= 3 and any(word in MONTH_BY_NAME for word in words[:2])
    has_day = all(len(digits) in (1, 2, 4) for digits in re.findall("[0-9]+", text))
    return (
        bool(re.match(_NUMERIC_DATE, text))
        or (has_month and has_day)
        or ("-" in text and dates.is_month(text))
    )


def describe_unparsed(series: pl.Series) -> str | None:
    """Return the reason to drop a text column that looks like dates or numbers. It quotes no value."""
    column_type = detect_unparsed_type(
        series.drop_nulls().head(1000).cast(pl.String).unique(maintain_order=True).to_list()
    )
    if column_type is None:
        return None
    return f"text that looks like {column_type}s but cannot be parsed ({format_parsing_hint(column_type)})"


def format_parsing_hint(column_type: ColumnType) -> str:
    """Return the part of a message that says how to make such dates or numbers parseable."""
    return (
        f"see {format_option('date_format')}"
        if column_type == "date"
        else "write them as plain numbers in one unit"
    )
