"""Parse formatted numbers: `1,234.50`, `1.234,50 €`, `(12)`, `$ -`, `7 %`."""

import re
from typing import cast

import polars as pl

from netlet.data.reading.inference.literals import NULL_LITERALS, WHITESPACE
from netlet.data.reading.options import DecimalSeparator

CURRENCY = (
    "(?:[A-Z]{0,2}[$]|[€£¥￥₹₩₽₺₪฿₫₱]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|KRW|SEK|NOK|DKK|PLN|BRL|MXN"
    "|NZD|HKD|SGD|ZAR|AED|RUB|CZK|HUF|R[sp][. ]|Fr[.]|kr[.]?|zł|Kč|円|元|원)"
)
SYMBOL = f"(?:{CURRENCY}|[%‰])"
_SPACE = "[ \u00a0\u202f\u2009]"
_ACCOUNTING_ZERO = f"^(?:{CURRENCY}{_SPACE}*[−–—-]{{1,2}}|[−–—-]{{1,2}}{_SPACE}*{CURRENCY})$"
# Matches the numbers that format 1 did not parse, apart from those with a unit or a scale suffix.
FORMAT_2_NOTATION = (
    f"{_ACCOUNTING_ZERO}|[▲△‰]|^[+−–-] "
    "|KRW|SEK|NOK|DKK|PLN|BRL|MXN|NZD|HKD|SGD|ZAR|AED|RUB|CZK|HUF|R[sp][. ]|Fr[.]|Kč|元|원"
)


def _build_pattern(decimal: str, thousands: str) -> str:
    """Return the regex of a number with the separators `decimal` and `thousands`."""
    group_separator = f"(?:[{thousands}'’]|{_SPACE})"
    integer = (
        f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group_separator}[0-9]{{3}})+"
        f"|[1-9][0-9]?(?:{group_separator}[0-9]{{2}})+{group_separator}[0-9]{{3}})"  # 1,00,000
    )
    digits = f"(?:{integer}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+−-]?[0-9]+)?"
    prefix, suffix = f"(?:{SYMBOL}{_SPACE}*)?", f"(?:{_SPACE}*{SYMBOL})?"
    sign = "[+−–▲△-]"
    signed = (
        f"{sign}?{prefix}{digits}|{sign} {CURRENCY} ?{digits}|{SYMBOL}{_SPACE}*{sign} ?{digits}"
        f"|{prefix}{digits}-|{prefix}{integer}[{decimal}][–-]{{1,2}}"  # `12,-` is 12.00
    )
    number = rf"(?:{signed}|{prefix}\({prefix}{digits}{suffix}\)){suffix}|[+-]?(?i:inf|infinity)"
    return f"^(?:{number})$|{_ACCOUNTING_ZERO}"


PATTERNS: dict[DecimalSeparator, str] = {"point": _build_pattern(".", ","), "comma": _build_pattern(",", ".")}
NUMBER = "|".join(PATTERNS.values())


def list_decimal_separators(value: str) -> list[DecimalSeparator]:
    """Return the decimal separators with which `value` is a number: none, one or both."""
    # These checks usually save compiling `PATTERNS`, which takes longer than reading a small table.
    if re.fullmatch("-?(?:[0-9]+|[1-9][0-9]{0,2}[.][0-9]{3})(?:[eE][+-]?[0-9]+)?", value):
        return ["point", "comma"]
    if re.fullmatch("-?[0-9]+[.][0-9]+(?:[eE][+-]?[0-9]+)?", value):
        return ["point"]
    if not re.search("[0-9−–—-]|(?i:inf)", value) or re.search("[0-9]-[0-9]", value):
        return []
    if re.search(r"[^0-9\s.,'’()+−–—▲△eE-]", re.sub(f"{SYMBOL}|(?i:inf(?:inity)?)", "", value)):
        return []
    return [separator for separator, pattern in PATTERNS.items() if re.match(pattern, value)]


def parse_plain_numbers(values: pl.Series) -> pl.Series | None:
    """Cast `values` to Int64 or Float64, or return None if one is neither a plain number nor missing."""
    starts_with_fraction = len(values) and re.search(r"[.][0-9]", values[0] or "")
    for dtype in (pl.Float64,) if starts_with_fraction else (pl.Int64, pl.Float64):
        for subset in (values.head(20), values):  # a failing cast is slow, so try a prefix first
            numbers = subset.cast(dtype, strict=False)
            if numbers.null_count() > subset.null_count() and not _are_missing(
                subset.filter(numbers.is_null())
            ):
                break
        else:
            return numbers
    return None


def _are_missing(values: pl.Series) -> bool:
    texts = (values.unique() if len(values) > 20 else values).head(100).to_list()
    return len(texts) < 100 and all(
        (value or "").strip(WHITESPACE).lower() in NULL_LITERALS for value in texts
    )


def parse_numbers(
    values: pl.Series,
    separator: DecimalSeparator,
    exponents: pl.Series | None = None,
    scale_percent: bool = True,
) -> pl.Series:
    """Parse `values`, with null for a non-number. The dtype is Int64 if all are written as integers.

    Each value is multiplied by ten to the power of its entry of `exponents`, and `12%` is 0.12 if
    `scale_percent`. The exponent is applied in the text, so that the result is correctly rounded.
    """
    is_number = values.str.contains(PATTERNS[separator])
    if not is_number.any():
        return pl.Series(values.name, dtype=pl.Int64).extend_constant(None, len(values))
    text: pl.Expr = pl.when(is_number).then(pl.first())
    if has_dash := values.str.contains("[−–—-](?:$|[^0-9])").any():
        text = text.str.replace(_ACCOUNTING_ZERO, "0").str.replace("([0-9])[.,][–-]+", "$1")
    text = text.str.replace_all(f"{SYMBOL}|{_SPACE}|[)'’{',' if separator == 'point' else '.'}]", "")
    text = text.str.replace_many([*"(−–▲△,"], [*"-----."])
    if has_dash:
        text = text.str.replace("^(.+)-$", "-$1")
    plain = values.to_frame().select(text).to_series()
    if scale_percent and values.str.contains("[%‰]").any():
        shifts = values.str.extract("([%‰])").replace_strict({"%": -2, "‰": -3}, default=None)
        exponents = shifts if exponents is None else exponents.fill_null(shifts)
    if exponents is not None and exponents.count():
        written_exponents = plain.str.extract("[eE]([+-]?[0-9]+)$").cast(pl.Int32, strict=False).fill_null(0)
        shifted = (
            plain.str.replace("[eE].*", "")
            + "e"
            + (written_exponents + exponents.cast(pl.Int64)).cast(pl.String)
        )
        return shifted.fill_null(plain).cast(pl.Float64, strict=False)
    numbers = parse_plain_numbers(plain)
    return plain.cast(pl.Float64, strict=False) if numbers is None else numbers


def is_zero_padded(values: pl.Expr) -> pl.Expr:
    """Return which of the integer strings `values` have a leading zero, as `007` does."""
    return values.str.starts_with("0") & (values.str.len_bytes() > 1)


def has_digit_loss(values: pl.Series, numbers: pl.Series) -> bool:
    """Return whether parsing `values` as `numbers` drops a leading zero, or exceeds the Int64 range."""
    if numbers.dtype == pl.Int64:
        return bool(values.to_frame().select(is_zero_padded(pl.first()).any()).item())
    return cast(float, numbers.max() or 0) >= 2.0**63
