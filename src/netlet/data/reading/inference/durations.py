"""Parse times of day and durations as seconds: `1:45 PM`, `1:23:45`, `1h 30m`, `PT1H`, `1 days 02:00:00`."""

import re
from typing import Literal

import polars as pl

TimeFormat = Literal["clock", "duration", "minutes"]
"""`clock` is a time of day. `minutes` is a `duration`, or minutes and seconds such as `45:30`."""

_SECONDS_BY_UNIT = {
    "weeks": 604_800,
    "days": 86_400,
    "hours": 3_600,
    "minutes": 60,
    "seconds": 1,
    "milliseconds": 1e-3,
}
_UNIT_NAMES = {
    "weeks": "w|wks?|weeks?",
    "days": "d|days?|日",
    "hours": "h|hrs?|hours?|std|時間|小时|시간",
    "minutes": "m|mn|mins?|minutes?|分|分钟|분",
    "seconds": "s|secs?|seconds?|sek|秒|초",
    "milliseconds": "ms",
}
_DECIMAL = "[0-9]{1,12}(?:[.][0-9]+)?"
_SECOND = "(?P<seconds>[0-5][0-9](?:[.,][0-9]+)?)"
_SIGN = "(?P<sign>-)?"

POSSIBLE_TIME = "^-?(?:[0-9][0-9.]* ?[^0-9 ./,-]|pt?[0-9])"  # a fast prefilter for `PATTERNS`
_CLOCK = (
    f"(?P<hours>[01]?[0-9]|2[0-3]):(?P<minutes>[0-5][0-9])(?::{_SECOND})?(?: ?(?P<meridiem>[ap])[.]?m[.]?)?",
    "(?P<hours>0?[1-9]|1[0-2]) ?(?P<meridiem>[ap])[.]?m[.]?",
)
_DURATION = (
    f"{_SIGN}(?P<hours>[0-9]{{1,6}}):(?P<minutes>[0-5][0-9]):{_SECOND}",
    # pandas and `datetime.timedelta`: in `-1 days +23:00:00`, only the days are negative
    f"(?P<days>-?[0-9]{{1,9}}) days?,? [+]?(?P<hours>[0-9]{{1,2}}):(?P<minutes>[0-5][0-9]):{_SECOND}",
    f"{_SIGN}(?P<days>[0-9]{{1,6}})[.](?P<hours>[0-9]{{2}}):(?P<minutes>[0-5][0-9]):{_SECOND}",  # .NET
    f"{_SIGN}p(?:(?P<weeks>{_DECIMAL})w)?(?:(?P<days>{_DECIMAL})d)?"
    f"(?:t(?:(?P<hours>{_DECIMAL})h)?(?:(?P<minutes>{_DECIMAL})m)?(?:(?P<seconds>{_DECIMAL})s)?)?",
    _SIGN
    + "".join(
        f"(?:(?P<{unit}>{_DECIMAL}) ?(?:{names})[.]?,? ?(?:and )?)?" for unit, names in _UNIT_NAMES.items()
    ),
    "(?P<hours>[0-9]{1,6}) ?h ?(?P<minutes>[0-5][0-9])",
)
PATTERNS: dict[TimeFormat, tuple[str, ...]] = {
    "clock": _CLOCK,
    "duration": _DURATION,
    "minutes": (*_DURATION, f"{_SIGN}(?P<minutes>[0-9]{{1,3}}):{_SECOND}"),
}
_REGEXES = {
    time_format: "^(?:" + "|".join(re.sub(r"\?P<\w+>", "?:", pattern) for pattern in patterns) + ")$"
    for time_format, patterns in PATTERNS.items()
}


def is_time(value: str) -> bool:
    """Return whether the lower-case `value`, which has a digit, is a time of day or a duration."""
    return bool(
        re.match(POSSIBLE_TIME, value)
        and (re.match(_REGEXES["clock"], value) or re.match(_REGEXES["minutes"], value))
    )


def match_times(values: pl.Series, time_format: TimeFormat) -> pl.Series:
    """Return which of the lower-case `values` are written in `time_format`."""
    return values.str.contains(_REGEXES[time_format]) & values.str.contains("[0-9]")


def parse_seconds(values: pl.Series, time_format: TimeFormat) -> pl.Series:
    """Parse lower-case `values` as seconds, or null. `clock` also accepts a duration such as `25:10:00`."""
    seconds = pl.Series(values.name, dtype=pl.Float64).extend_constant(None, len(values))
    has_digit = values.str.contains("[0-9]")
    for pattern in (*_CLOCK, *_DURATION) if time_format == "clock" else PATTERNS[time_format]:
        if not seconds.has_nulls():
            break
        matches = values.str.contains(f"^{pattern}$") & has_digit
        if not matches.any():
            continue
        fields = values.str.extract_groups(f"^{pattern}$").struct.unnest()
        components = {
            unit: pl.col(unit).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
            for unit in _SECONDS_BY_UNIT
            if unit in fields.columns
        }
        if "meridiem" in fields.columns:
            components["hours"] = (components["hours"] % 12 + 12 * (pl.col("meridiem") == "p")).fill_null(
                components["hours"]
            )
        total = pl.sum_horizontal(
            component * _SECONDS_BY_UNIT[unit] for unit, component in components.items()
        )
        if "sign" in fields.columns:
            total = pl.when(pl.col("sign").is_null()).then(total).otherwise(-total)
        seconds = seconds.fill_null(fields.select(pl.when(matches).then(total)).to_series())
    return seconds
