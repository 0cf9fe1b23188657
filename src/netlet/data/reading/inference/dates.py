"""Parse dates and timestamps: `2025-03-04`, `4/3/25 2:30 PM`, `4. März 2025`, `令和7年3月4日`, `Mar-25`.

A value is split into a date, a time and a zone label. The date is normalized to tokens joined by hyphens,
with an English month abbreviation, and Polars parses it with the strptime patterns of `FORMATS`.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import cache, cached_property, lru_cache
from typing import cast

import polars as pl

from netlet.data.reading.inference import zones
from netlet.data.reading.inference.calendar_names import MONTH_ABBREVIATIONS, MONTH_BY_NAME, WEEKDAYS
from netlet.data.reading.options import DateOrder
from netlet.errors import InputError
from netlet.utils.option_names import format_option

ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
POSIX_FIRST_YEAR = 1969  # in POSIX, `%y` is a year from 1969 to 2068

_UNAMBIGUOUS = (
    "%Y-%m-%d",
    "%Y%m%d",
    "%Y-%b-%d",
    "%d-%b-%Y",
    "%b-%d-%Y",
    "%b-%d-%y",
    "%y-y-%b-%d",
    "%G-w-%V-%u",
)
FORMATS: dict[str, tuple[str, ...]] = {
    "dmy": (*_UNAMBIGUOUS, "%d-%m-%Y", "%d-%m-%y", "%d-%b-%y"),
    "mdy": (*_UNAMBIGUOUS, "%m-%d-%Y", "%m-%d-%y", "%d-%b-%y"),
    "ymd": (*_UNAMBIGUOUS, "%y-%m-%d", "%y-%b-%d"),
    "compact": ("%Y%m%d",),
    "month": ("%Y-%m", "%m-%Y", "%Y-%b", "%b-%Y", "%b-%y", "%y-y-%b", "%Y-m-%m"),
}
"""The patterns of a normalized date, by order. `-y` marks a year that was written as one, as in `25年`."""

_FIELD_REGEXES = {
    **dict.fromkeys("YG", "(?:[1-9][0-9]{3}|0001)"),  # .NET writes an unset date as 0001-01-01
    **dict.fromkeys("mdu", "[0-9]{1,2}"),
    **dict.fromkeys("yV", "[0-9]{2}"),
    "b": f"(?:{'|'.join(MONTH_ABBREVIATIONS)})",
}
# Without a day or without separators, fewer strings are dates: `1234-5` is a code.
_STRICT_FIELD_REGEXES = _FIELD_REGEXES | {"Y": "(?:19|20)[0-9]{2}", "m": "(?:0[1-9]|1[0-2])", "d": "[0-9]{2}"}

_ERA_OFFSETS = {
    "令和": 2018,
    "平成": 1988,
    "昭和": 1925,
    "大正": 1911,
    "明治": 1867,
    "民國": 1911,
    "民国": 1911,
}
_ERA_OFFSETS |= {"r": 2018, "h": 1988, "s": 1925}
_ERA_YEAR = re.compile(f"^({'|'.join(_ERA_OFFSETS)}) ?(元|[0-9]{{1,3}})(?= ?[年./])")
_CJK_DATE = re.compile("([0-9]+) ?[年년] ?(0?[1-9]|1[0-2]) ?[月월] ?(?:([0-9]{1,2}) ?[日일号]?)?")
_QUARTER = re.compile(r"(?<![^\W\d])q([1-4])(?![0-9])")
_IGNORED_TOKENS = re.compile(
    r"\([^\W\d_]*[.]?\)?$|[月火水木金土日]曜日?|(?:星期|周|週).|.요일|-feira|^(?:den|le|el|the) "
    r"|(?<=[0-9])(?:st|nd|rd|th|er|o|e|г|r)(?![^\W\d_])"
    r"| (?:de|del|of|at|um|à|a las|alle|às|om|kl|den|г|года|r)(?![^\W\d_])"
)
_LEADING_WORD = re.compile(r"([^\W\d_]+)[.,]* ")
_TRAILING_WORD = re.compile(r" ([^\W\d_]+)[.]?$")
# `1.2.10` is a version, `1,2,10` a list and `2020.10` a number.
_NOT_DATES = (
    r"^(?:[0-9][.][0-9]+[.][0-9]{1,2}|[0-9]{1,2}[.][0-9][.][0-9]{1,2}|[0-9]+[ ,][0-9 ,]*|[0-9]+[.][0-9]+)$"
)
_NUMERIC_DATE = "^[0-9]+(?:[-/.][0-9]+){0,2}$"
_NAMED_DATE = r"^(?:[0-9]+[ ./-]{1,2})?([a-z]{3,})[ ./-]{1,2}[0-9]+(?:(?:,? |[/-])[0-9]+)?$"
_POSSIBLE_DATE = r"^\w[\w ,./'()–-]{3,60}$"

_DATE_DIGITS = "[0-9][^0-9:]+[0-9]|^[0-9]{8}"  # a fast prefilter for dates that have a day

_HOUR_OFFSET_BY_MERIDIEM = {
    "am": 0,
    "pm": 12,
    "午前": 0,
    "午後": 12,
    "上午": 0,
    "下午": 12,
    "오전": 0,
    "오후": 12,
}
_TIME = (
    r"(?:t|[ ,_:)日일]+(?:- )?)(?:(?P<leading_meridiem>午前|午後|上午|下午|오전|오후) ?)?(?P<hour>[0-9]{1,2})"
    r"(?:(?:[:h時时点시] ?(?P<minute>[0-9]{1,2})"
    r"(?:(?::|[分분] ?)(?P<second>[0-9]{1,2}(?:[.,][0-9]+)?)[秒초]?|[分분])?"
    r"|[時时点시])(?: uhr)?(?: ?(?P<meridiem>[ap])[.]?m\b[.]?)?| ?(?P<hour_meridiem>[ap])[.]?m\b[.]?)"
    r" ?(?:(?:utc|gmt)? ?(?P<offset>[+-][0-9]{1,2}(?::?[0-9]{2})?)(?: ?[(\[][^0-9]*[)\]]| [a-z]{3,4})?"
    r"|[(\[]?(?P<zone>[a-z](?:[a-z_/ -]*[a-z])?)[)\]]?)?(?: (?P<year>[0-9]{4}))?$"
)
_TIME_SUFFIX = re.sub(r"\?P<\w+>", "?:", _TIME)
_DELIMITED_DATE = "[0-9]+[-./][0-9a-z]+[-./][0-9]+"
# Substitutions, in order, that convert other timestamp layouts to the one that `_TIME` expects.
_REWRITES = {
    "^([0-9]{4}):([0-9]{2}):([0-9]{2}) ": r"\1-\2-\3 ",  # Exif
    # Oracle, Db2 and Finnish: `14.30.05`
    f"^({_DELIMITED_DATE})(?: |-| klo )([0-9][0-9]?)[.]([0-5][0-9])[.]([0-5][0-9])": r"\1 \2:\3:\4",
    f"^({_DELIMITED_DATE})(?: | klo )([0-9][0-9]?)[.]([0-5][0-9])$": r"\1 \2:\3",
    "^([0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?: ?[ap]m)?),? ([^:]{5,30}[0-9])$": r"\2 \1",  # the time first
}
_NEEDS_REWRITE = "[ -][0-9]{1,2}[.][0-5][0-9]|^[0-9]+:"
_COMPACT_TIME = "^([0-9]{8})[t _]?([0-9]{2})([0-9]{2})(?:([0-9]{2})([^0-9].*)?|([^0-9].*)?)$"
_EXAMPLE_FIELDS = {1: "1", 2: "01", 4: "2001", 8: "20010101"}
_ISO_FORMATS = {10: "%Y-%m-%d", 16: "%Y-%m-%d %H:%M", 19: "%Y-%m-%d %H:%M:%S"}
_MICROSECONDS = pl.Datetime("us")


@lru_cache(maxsize=1024)
def normalize_date(text: str) -> str:
    """Return the tokens of a lower-case date without a time, as `4-mar-2025`, or "" if it is not a date."""
    if re.match(_NOT_DATES, text) or not re.match(_POSSIBLE_DATE, text):
        return ""
    if era := _ERA_YEAR.match(text):
        text = f"{_ERA_OFFSETS[era[1]] + (1 if era[2] == '元' else int(era[2]))}{text[era.end() :]}"
    text = _IGNORED_TOKENS.sub(" ", text).strip()
    if cjk := _CJK_DATE.match(text):
        text = f"{cjk[1]}{' y' * (len(cjk[1]) == 2)} {MONTH_ABBREVIATIONS[int(cjk[2]) - 1]} {cjk[3] or ''}"
        text += cjk.string[cjk.end() :].strip(" 月火水木金土日")
    if re.search("[0-9]{4}", text):
        text = _QUARTER.sub(lambda quarter: f" {MONTH_ABBREVIATIONS[3 * int(quarter[1]) - 3]} ", text)
    tokens = re.findall(r"[0-9]+|[^\W0-9_]+", text)
    if len(tokens) > 3 and (word := _LEADING_WORD.match(text)) and word[1] in WEEKDAYS:
        del tokens[0]
    elif len(tokens) > 3 and (word := _TRAILING_WORD.search(text)) and word[1] in WEEKDAYS:
        del tokens[-1]
    return "-".join(MONTH_BY_NAME.get(token, token) for token in tokens)


@cache
def _build_regex(*formats: str) -> str:
    """Return a regex for the normalized dates that have the shape of one of `formats`."""

    def translate_format(pattern: str) -> str:
        is_strict = pattern in FORMATS["month"] or "-" not in pattern
        fields = _STRICT_FIELD_REGEXES if is_strict else _FIELD_REGEXES
        return re.sub("%(.)", lambda directive: fields[directive[1]], pattern)

    return f"^(?:{'|'.join(map(translate_format, formats))})$"


_DATE_REGEX = _build_regex(*dict.fromkeys(pattern for order in ORDERS for pattern in FORMATS[order]))


def _extract_normalized_date(value: str) -> str:
    """Remove any time from `value`, and apply `normalize_date` to the rest."""
    value = re.sub(_COMPACT_TIME, r"\1", value.lower())
    for pattern, replacement in _REWRITES.items() if re.search(_NEEDS_REWRITE, value) else ():
        value = re.sub(pattern, replacement, value)
    time = re.search("[0-9] ?(?:[:h時时点시]|[ap][.]?m)", value) and re.search(_TIME, value)
    return normalize_date(f"{value[: time.start()]} {time['year'] or ''}".strip() if time else value)


def is_date(value: str) -> bool:
    """Return whether `value` has the shape of a date with a day."""
    return (
        len(value) < 100
        and bool(re.search(_DATE_DIGITS, value))
        and bool(re.match(_DATE_REGEX, _extract_normalized_date(value)))
    )


def is_month(value: str) -> bool:
    """Return whether the lower-case `value` has the shape of a month of a year."""
    return bool(re.match(_build_regex(*FORMATS["month"]), normalize_date(value)))


def is_compact_date(number: float) -> bool:
    """Return whether `number` is in the range of `YYYYMMDD`, `YYYYMMDDhhmm` or `YYYYMMDDhhmmss`."""
    return any(19000101 * scale <= number < 21000000 * scale for scale in (1, 10**4, 10**6))


def parse_epoch_milliseconds(values: pl.Series) -> pl.Series | None:
    """Return integers as timestamps if they are milliseconds since 1970, as in pandas' JSON, or else None."""
    if values.dtype != pl.Int64 or not values.count():
        return None
    earliest, latest = cast(int, values.min()), cast(int, values.max())
    # Before 1977, only multiples of a day can be distinguished from other numbers, such as `202503041430`.
    is_plausible = earliest > 2.2e11 or (bool(earliest or latest) and (values % 86_400_000 == 0).all())
    return (
        narrow_datetime(values.cast(pl.Datetime("ms")))
        if is_plausible and max(-earliest, latest) < 5e12
        else None
    )


def list_orders(value: str) -> list[DateOrder]:
    """Return the orders in which a numeric date such as `25/03/04` has a valid day and month."""
    match = re.match("([0-9]{1,2})[-/]([0-9]{1,2})[-/]([0-9]{4}|[0-9]{2})(?![0-9])", value)
    if not match:
        return []
    first, second, third = map(int, match.groups())
    fields: dict[DateOrder, tuple[int, int]] = {"dmy": (first, second), "mdy": (second, first)}
    if len(match[1]) == len(match[3]):
        fields["ymd"] = (third, second)
    return [order for order, (day, month) in fields.items() if 1 <= day <= 31 and 1 <= month <= 12]


def parse_iso(values: pl.Series, example: str) -> pl.Series | None:
    """Parse `values` if all are ISO 8601 in the form of `example`, or return None. This is the fast path."""
    if not re.fullmatch("[0-9]{4}-[0-9-]{3,5}(?:[T ][0-9:.]+Z?)?", example):
        return None
    is_utc = example.endswith("Z")
    pattern = _ISO_FORMATS.get(len(example), _ISO_FORMATS[19] + "%.f").replace(" ", example[10:11])
    parsed = values.str.to_datetime(pattern + "Z" * is_utc, time_unit="us", strict=False)
    earliest = parsed.to_physical().min()
    if parsed.null_count() > values.null_count() or not isinstance(earliest, int) or earliest < -3.061e16:
        return None  # the bound is the year 1000: `%Y` also accepts the `25` of `25-03-04`
    return parsed.dt.replace_time_zone("UTC") if is_utc else narrow_datetime(parsed)


def narrow_datetime(timestamps: pl.Series) -> pl.Series:
    """Cast Datetime to microseconds, or to Date if it has no zone and every value is a midnight."""
    timestamps = timestamps.dt.cast_time_unit("us")
    if zones.get_zone(timestamps) or not (timestamps.to_physical() % 86_400_000_000 == 0).all():
        return timestamps
    return timestamps.cast(pl.Date)


def _parse_format(text: pl.Series, pattern: str, first_year: int) -> pl.Series:
    """Parse `text` with a strptime `pattern`. `first_year` starts the window for two-digit years."""
    if not re.search("%-?[dejsuwaAFDcx+]", pattern):
        text, pattern = text + " 1", pattern + " %d"
    if re.search("%-?[HI]", pattern) and not re.search("%-?M", pattern):
        text, pattern = text + " 0", pattern + " %M"
    parsed = text.str.to_datetime(pattern, time_unit="us", strict=False).dt.replace_time_zone(None)
    if not re.search("%-?[yD]", pattern):
        return parsed
    years = parsed.dt.year()
    return parsed.dt.offset_by((first_year + (years - first_year) % 100 - years).cast(pl.String) + "y")


class TimestampParser:
    """Parses the dates, times and zone labels of `values`, which are stripped, NFKC-normalized text."""

    def __init__(self, values: pl.Series) -> None:
        text = values.str.to_lowercase()
        if text.str.contains("^[0-9]{8}.").any():
            text = text.str.replace("^([0-9]{8,14})[.]0$", "$1")
            text = text.str.replace(_COMPACT_TIME, "$1 $2:$3:${4}$5$6").str.replace(":([^0-9]|$)", "$1")
        for pattern, replacement in _REWRITES.items() if text.str.contains(_NEEDS_REWRITE).any() else ():
            text = text.str.replace(pattern, replacement.replace("\\", "$"))
        suffixes = text.str.extract(_TIME_SUFFIX, 0)
        self._times = _parse_times(suffixes) if suffixes.count() else None
        if self._times is not None:
            text = text.str.strip_suffix(suffixes.fill_null("")) + self._times["year"]
        distinct_texts, self._indices = _factorize(text)
        self._keys = _normalize_dates(distinct_texts)
        self._days: dict[tuple[str, int], pl.Series] = {}

    @property
    def labels(self) -> pl.Series | None:
        """Each value's zone label, or None if no value has one."""
        return self._times["label"] if self._times is not None and self._times["label"].count() else None

    def match_shape(self, date_format: str | None = None) -> pl.Series:
        """Return which values have the shape of `date_format`; by default, of a date in any order."""
        regex = _DATE_REGEX if date_format is None else _build_regex(*FORMATS[date_format])
        return self._keys.str.contains(regex).gather(self._indices)

    def match_short_year(self, date_format: str) -> pl.Series:
        """Return which values have a two-digit year."""
        regex = _build_regex(*(pattern for pattern in FORMATS[date_format] if "%y" in pattern))
        return self._keys.str.contains(regex).gather(self._indices)

    @cached_property
    def _examples(self) -> list[str]:
        """A valid date for each shape of the normalized dates, to skip the patterns that match none."""
        shapes = self._keys.str.replace_all("[0-9]", "0").str.replace(_FIELD_REGEXES["b"], "jan").unique()
        return [re.sub("0+", lambda zeros: _EXAMPLE_FIELDS.get(len(zeros[0]), ""), shape) for shape in shapes]

    def _parse_keys(self, pattern: str, first_year: int) -> pl.Series:
        """Return the distinct normalized dates parsed with `pattern`, or null."""
        if (pattern, first_year) not in self._days:
            matching = self._keys.set(~self._keys.str.contains(_build_regex(pattern)), None)
            self._days[pattern, first_year] = _parse_format(matching, pattern, first_year)
        return self._days[pattern, first_year]

    @cached_property
    def has_month_names(self) -> bool:
        return self._keys.str.contains(_FIELD_REGEXES["b"]).any()

    @cached_property
    def depends_on_order(self) -> bool:
        return self._keys.str.contains("^[0-9]{1,2}-(?:[0-9]|[a-z]+-[0-9]{1,2}$)").any()

    def parse(self, date_format: str, first_year: int = POSIX_FIRST_YEAR) -> pl.Series:
        """Return each value's wall-clock time by `FORMATS[date_format]`, or null."""
        days = pl.Series(dtype=_MICROSECONDS).extend_constant(None, len(self._keys))
        for pattern in FORMATS[date_format]:
            if any(re.match(_build_regex(pattern), key) for key in self._examples):
                days = days.fill_null(self._parse_keys(pattern, first_year))
        days = days.gather(self._indices)
        if self._times is None:
            return days
        wall_times = days + self._times["time"]
        return wall_times.set((wall_times > datetime.max).fill_null(False), None)  # `9999-12-31 24:00`


def _factorize(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the distinct values of `text`, which has no nulls, and each row's index among them."""
    distinct = text.unique(maintain_order=True)
    return distinct, text.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)


def _normalize_dates(distinct_texts: pl.Series) -> pl.Series:
    """Apply `normalize_date` to each text. The common shapes stay in Polars, which is much faster."""
    text = pl.first()
    hyphenated = text.str.replace_all("[ ,./-]+", "-")
    is_numeric = text.str.contains(_NUMERIC_DATE) & ~text.str.contains(_NOT_DATES)
    keys = distinct_texts.to_frame().select(pl.when(is_numeric).then(hyphenated)).to_series()
    if not keys.has_nulls():
        return keys
    month = text.str.extract(_NAMED_DATE).replace_strict(MONTH_BY_NAME, default=None)
    named = hyphenated.str.extract("^([0-9]*-?)") + month + hyphenated.str.extract("(-[0-9-]+)$")
    keys = keys.fill_null(distinct_texts.to_frame().select(named).to_series())
    unparsed_indices = (keys.is_null() & distinct_texts.str.contains(_POSSIBLE_DATE)).arg_true()
    if len(unparsed_indices):
        keys = keys.scatter(
            unparsed_indices, list(map(normalize_date, distinct_texts.gather(unparsed_indices)))
        )
    return keys.fill_null("")


def _parse_times(suffixes: pl.Series) -> pl.DataFrame:
    """Return the `time` since midnight (null if invalid), zone `label` and trailing `year` of each suffix."""
    distinct_texts, indices = _factorize(suffixes.fill_null(" 0:00"))
    fields = distinct_texts.str.extract_groups(_TIME).struct.unnest()
    hour, minute = (pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute"))
    second = pl.col("second").str.extract("^([0-9]+)").cast(pl.Int64).fill_null(0)
    fraction = (
        pl.col("second").str.extract("[.,]([0-9]{1,6})").str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    )
    meridiem = pl.coalesce("leading_meridiem", pl.coalesce("meridiem", "hour_meridiem") + "m")
    hour = (
        hour % 12 + meridiem.replace_strict(_HOUR_OFFSET_BY_MERIDIEM, default=None, return_dtype=pl.Int64)
    ).fill_null(hour)
    seconds = 3600 * hour + 60 * minute + second
    label = pl.coalesce("offset", "zone")
    labels = _map_labels(fields.select(label).to_series().drop_nulls().unique())
    is_valid = (
        (seconds <= 86_400) & (minute < 60) & (second <= 60) & (label.is_null() | label.is_in(list(labels)))
    )
    return fields.select(
        time=pl.when(is_valid).then(seconds * 1_000_000 + fraction).cast(pl.Duration("us")),
        label=label.replace_strict(labels, default=None, return_dtype=pl.String),
        year=(" " + pl.col("year")).fill_null(""),
    )[indices]


def _map_labels(texts: Iterable[str]) -> dict[str, str]:
    """Return the zone label of each of `texts` that denotes a time zone."""
    return {text: label for text in texts if (label := zones.parse_label(text))}


class StrptimeParser:
    """The counterpart of `TimestampParser` for the strptime pattern of `--date-format`."""

    def __init__(self, values: pl.Series, pattern: str) -> None:
        self._pattern = pattern.replace(".%f", "%.f").replace("%f", "%6f")
        self.labels: pl.Series | None = None
        if zone_directive := re.search(" ?%:?[zZ]$", pattern):
            self._pattern = self._pattern.removesuffix(zone_directive[0])
            suffixes = values.str.extract("( ?(?:[+-][0-9]{2}(?::?[0-9]{2})?|[A-Za-z][A-Za-z_/]*))$")
            labels = suffixes.str.strip_chars().str.to_lowercase()
            mapping = _map_labels(labels.drop_nulls().unique())
            self.labels = labels.replace_strict(mapping, default=None, return_dtype=pl.String)
            values = values.str.strip_suffix(suffixes).set(self.labels.is_null(), None)
        if width := count_pattern_digits(self._pattern):  # as a number, `01032024` loses its zero
            values = values.set(
                ~values.str.contains(f"^[0-9]{{{width - 1},{width}}}$").fill_null(False), None
            )
            values = values.str.zfill(width)
        self._values = values

    def match_short_year(self, date_format: str) -> pl.Series:
        """Return which values have a two-digit year: all or none, depending on the pattern."""
        return pl.repeat(bool(re.search("%-?[yD]", self._pattern)), len(self._values), eager=True)

    def parse(self, date_format: str, first_year: int = POSIX_FIRST_YEAR) -> pl.Series:
        """Return each value's wall-clock time, or null. Raise `InputError` if the pattern is invalid."""
        try:
            parsed = _parse_format(self._values, self._pattern, first_year)
        except pl.exceptions.PolarsError as error:
            reason = str(error).partition("\n")[0][:150]
            raise InputError(
                f"{format_option('date_format', self._pattern[:60], quote=True)} is not valid: {reason}"
            ) from None
        return parsed.set(~parsed.dt.year().is_between(1000, 9999).fill_null(False), None)


def count_pattern_digits(pattern: str) -> int:
    """Return the length of the dates that a strptime `pattern` writes if they are all digits, or else 0."""
    if pattern == "%s":
        return 10
    return len(datetime(2001, 1, 1).strftime(pattern)) if re.fullmatch("(?:%[YymdjHMS])+", pattern) else 0
