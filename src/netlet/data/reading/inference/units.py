"""Split numbers from their unit or scale suffix: `51.5 kg`, `74 bhp`, `$51.5K`, `1,2 Mio. €`."""

import re

import polars as pl

from netlet.data.reading.inference.calendar_names import MONTH_ABBREVIATIONS
from netlet.data.reading.inference.numbers import CURRENCY, NUMBER

SCALED = "<scale>"
"""The sentinel unit of a column whose suffixes are multipliers. It is stored in model files."""

SCALE_EXPONENTS = {
    **dict.fromkeys(("k", "K", "thousand", "tsd", "千", "천"), 3),
    **dict.fromkeys(("万", "만"), 4),
    **dict.fromkeys(("lakh", "lac"), 5),
    **dict.fromkeys(("m", "M", "mn", "Mn", "MM", "million", "mio", "Mio", "mln", "Mln", "百万"), 6),
    **dict.fromkeys(("crore",), 7),
    **dict.fromkeys(("億", "亿", "억"), 8),
    **dict.fromkeys(("b", "B", "bn", "billion", "mrd", "Mrd"), 9),
    **dict.fromkeys(("T", "tn", "trillion", "兆"), 12),
}
"""Powers of ten, by the result of `normalize_unit`."""

_WORD = r"[^\W\d_]{1,12}?[23]?"
_QUANTITY = (
    rf"^(?P<number>(?:{CURRENCY}|[ (+−–-])*[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?)(?P<space> ?)"
    rf"(?P<unit>(?:°|[$€£]?/)?{_WORD}(?:(?:[/·]|[.]? )(?:100 ?)?{_WORD}(?:/{_WORD})?)??|°|\")"
    rf"[.]?(?P<suffix> ?{CURRENCY}|\))?$"
)
_UNIT_SUFFIX = r"[0-9] ?(?:[$]?/)?[^\x00-!#-@\[-`{-~][^:]{0,30}$"  # a fast prefilter for `_QUANTITY`
_NOT_UNITS = ("st", "nd", "rd", "th", "am", "pm", *MONTH_ABBREVIATIONS)
_CURRENCY_ALIASES = {
    "US$": "$",
    "USD": "$",
    "EUR": "€",
    "GBP": "£",
    "JPY": "¥",
    "円": "¥",
    "CNY": "¥",
    "元": "¥",
}
_CURRENCY_ALIASES |= {"INR": "₹", "KRW": "₩", "원": "₩", "PLN": "zł", "kr.": "kr"}
_UNIT_SYNONYMS = {"feet": "ft", "foot": "ft", "inch": "in", "inche": "in", "yr": "year", "mile": "mi"}


def normalize_unit(unit: str) -> str:
    """Return a key that is equal for variants of one unit: `KG` and `kgs`, but not `mW` and `MW`."""
    if re.fullmatch(CURRENCY, unit):
        return _CURRENCY_ALIASES.get(unit, unit)
    if len(unit) == 1 or (len(unit) <= 3 and unit[0] in "mM" and unit.lower()[:2] != "mi"):
        return unit
    unit = unit.lower()
    unit = unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() and not unit.endswith("ps") else unit
    return _UNIT_SYNONYMS.get(unit, unit.replace(". ", " "))


def list_accepted_units(unit: str | None) -> list[str]:
    """Return the units that a value may have in a column whose unit is `unit`."""
    return [SCALED, *SCALE_EXPONENTS] if unit == SCALED else [unit or SCALED]


def find_unit(value: str) -> str | None:
    """Return the unit or scale suffix of a stripped `value`, if it is a number with one."""
    match = re.search(_UNIT_SUFFIX, value) and re.match(_QUANTITY, value)
    return match["unit"] if match and match["unit"].lower() not in _NOT_UNITS else None


def split_units(values: pl.Series) -> pl.DataFrame:
    """Split each of `values` into its `number`, normalized `unit`, and whether it `has_space` between them.

    A value without a unit is returned as `number`. `exponent` is the unit's value as a scale suffix. With a
    currency, as in `$5m`, a scale suffix has no other meaning, so its `unit` is `SCALED`.
    """
    if not values.str.contains(_UNIT_SUFFIX).any():
        return pl.DataFrame(
            {"number": values, "unit": pl.Series(dtype=pl.String).extend_constant(None, len(values))}
        )
    candidates = values.set(~values.str.contains(_QUANTITY), None)
    candidates = candidates.set(candidates.str.contains(NUMBER).fill_null(False), None)
    fields = candidates.str.extract_groups(_QUANTITY).struct.unnest()
    raw_units = fields["unit"].drop_nulls().unique()
    keys = {unit: normalize_unit(unit) for unit in raw_units if unit.lower() not in _NOT_UNITS}
    number = pl.col("number") + pl.col("suffix").fill_null("")
    unit = pl.col("unit").replace_strict(keys, default=None, return_dtype=pl.String)
    is_quantity = number.str.contains(NUMBER) & unit.is_not_null()
    exponent = unit.replace_strict(SCALE_EXPONENTS, default=None, return_dtype=pl.Int64)
    is_money = exponent.is_not_null() & number.str.contains(CURRENCY)
    return fields.select(
        number=pl.when(is_quantity).then(number).otherwise(values),
        unit=pl.when(is_quantity & is_money).then(pl.lit(SCALED)).when(is_quantity).then(unit),
        exponent=pl.when(is_quantity).then(exponent),
        has_space=pl.col("space") == " ",
    )
