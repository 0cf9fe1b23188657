"""Parse time zone labels, infer a column's zone from its UTC offsets, and convert timestamps to UTC.

A label is a UTC offset such as `+09:00`, an IANA name, or an ambiguous abbreviation such as `IST`.
"""

import re
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

ZoneSample = tuple[str, datetime]  # a label, and a wall-clock time that has it
# These two sentinels are stored in model files instead of a zone name.
NAIVE = "naive"  # the timestamps have no zone
MULTIPLE_ZONES = "various"  # no single zone has all the offsets

_ABBREVIATIONS = {
    "UTC": "z utc ut gmt wet",
    "-10:00": "hst",
    "-09:00": "akst",
    "-08:00": "pst akdt",
    "-07:00": "mst pdt",
    "-06:00": "mdt",
    "-05:00": "est cdt",
    "-04:00": "edt",
    "-03:30": "nst",
    "-03:00": "adt brt art",
    "-02:30": "ndt",
    "+01:00": "cet mez bst west wat",
    "+02:00": "cest mesz eet sast cat",
    "+03:00": "eest msk eat idt",
    "+05:00": "pkt",
    "+07:00": "ict wib",
    "+08:00": "hkt sgt awst pht myt",
    "+09:00": "jst kst",
    "+09:30": "acst",
    "+10:00": "aest",
    "+10:30": "acdt",
    "+11:00": "aedt",
    "+12:00": "nzst",
    "+13:00": "nzdt",
    "America/New_York": "et",
    "America/Chicago": "ct",
    "America/Denver": "mt",
    "America/Los_Angeles": "pt",
    "CST": "cst",
    "IST": "ist",
    "AST": "ast",
}
_LABELS = {name: label for label, names in _ABBREVIATIONS.items() for name in names.split()} | {
    "coordinated universal time": "UTC",
    "greenwich mean time": "UTC",
    "british summer time": "+01:00",
    "central european time": "+01:00",
    "central european summer time": "+02:00",
    "india standard time": "+05:30",
    "china standard time": "+08:00",
    "japan standard time": "+09:00",
}
for _region, _hours in {"eastern": 5, "central": 6, "mountain": 7, "pacific": 8}.items():
    _LABELS[f"{_region} time"] = _LABELS[f"{_region[0]}t"]
    _LABELS |= {
        f"{_region} standard time": f"-0{_hours}:00",
        f"{_region} daylight time": f"-0{_hours - 1}:00",
    }

AMBIGUOUS_LABELS = {
    "CST": {"America/Chicago": "-06:00", "Asia/Shanghai": "+08:00"},
    "IST": {"Asia/Kolkata": "+05:30", "Europe/Dublin": "+01:00", "Asia/Jerusalem": "+02:00"},
    "AST": {"America/Halifax": "-04:00", "Asia/Riyadh": "+03:00"},
}
"""For each ambiguous abbreviation, a zone that uses it in each meaning, and the offset that it has there."""

_PREFERRED_ZONES = """
    America/New_York America/Chicago America/Denver America/Los_Angeles America/Halifax Europe/London
    Europe/Berlin Europe/Athens Australia/Sydney Pacific/Auckland Asia/Kolkata Australia/Darwin
""".split()  # noqa: SIM905


@cache
def _list_zones() -> dict[str, str]:
    """Return the IANA names by their lower-case form, with the most populous of equivalent zones first."""
    names = [*_PREFERRED_ZONES, *sorted(name for name in available_timezones() if "/" in name)]
    return {name.lower(): name for name in names}


@lru_cache(maxsize=1024)
def is_zone(name: str) -> bool:
    """Return whether `name` is an IANA zone that both Polars and `zoneinfo` have."""
    if not re.fullmatch(r"[A-Z][\w+-]{0,30}(?:/[\w+-]{1,30}){0,2}", name, re.ASCII):
        return False
    try:
        ZoneInfo(name)
        pl.Series([0], dtype=pl.Datetime("us")).dt.replace_time_zone(name)
    except KeyError, ValueError, OSError, pl.exceptions.PolarsError:
        return False
    return True


def get_zone(series: pl.Series) -> str | None:
    """Return the time zone of a Datetime series, or None if it is naive or has another dtype."""
    return series.dtype.time_zone if isinstance(series.dtype, pl.Datetime) else None


def parse_label(text: str) -> str | None:
    """Return the label for the lower-case `text` that follows a time, or None if it is not a zone."""
    if offset := re.fullmatch("([+-])(0?[0-9]|1[0-9]|2[0-3])(?::?([0-5][0-9]))?", text):
        label = f"{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
        return "UTC" if label[1:] == "00:00" else label
    name = _list_zones().get(text) if "/" in text else None
    return name if name and is_zone(name) else _LABELS.get(text)


def _parse_offset(label: str) -> timedelta | None:
    """Return the offset of a label such as `+09:00`, or None if the label is a name."""
    if label[0] not in "+-":
        return None
    return (-1 if label[0] == "-" else 1) * timedelta(hours=int(label[1:3]), minutes=int(label[4:]))


def resolve_label(label: str, zone: str | None) -> str | None:
    """Return the offset that an ambiguous `label` has in `zone`, or None. Other labels are returned as is."""
    if label not in AMBIGUOUS_LABELS:
        return label
    offsets = {ZoneInfo(zone).utcoffset(datetime(2020, month, 15)) for month in (1, 7)} if zone else set()
    return next((text for text in AMBIGUOUS_LABELS[label].values() if _parse_offset(text) in offsets), None)


@lru_cache(maxsize=64)
def infer_zone(samples: frozenset[ZoneSample]) -> str | None:
    """Return a zone in which every sample has its label's offset, or None if there is no such zone."""
    labels = {label for label, _ in samples}
    if ambiguous := labels & AMBIGUOUS_LABELS.keys():  # `CST` is American if `CDT` also occurs
        candidates = [zone for label in sorted(ambiguous) for zone in AMBIGUOUS_LABELS[label]]
        matches = [zone for zone in candidates if _matches_samples(zone, samples)]
        return matches[0] if len(matches) == 1 and labels - ambiguous else None
    names = sorted(label for label in labels if _parse_offset(label) is None)
    if len(labels) == 1:
        if names:
            return names[0]
        hours = (_parse_offset(min(labels)) or timedelta()) / timedelta(hours=1)
        if hours.is_integer() and -12 <= hours <= 14:
            return f"Etc/GMT{-int(hours):+d}"  # these names have the opposite sign

    def find_match(zones: Iterable[str]) -> str | None:
        return next((zone for zone in zones if _matches_samples(zone, samples) and is_zone(zone)), None)

    return find_match(names + _PREFERRED_ZONES) or find_match(_list_zones().values())  # listing is slow


def _matches_samples(zone: str, samples: Collection[ZoneSample]) -> bool:
    """Return whether `zone` has the UTC offset of each sample's label at its wall-clock time."""
    rules = ZoneInfo(zone)
    for label, wall_time in samples:
        if (resolved := resolve_label(label, zone)) is None:
            return False
        expected = _parse_offset(resolved) or ZoneInfo(resolved).utcoffset(wall_time)
        if all(rules.utcoffset(wall_time.replace(fold=fold)) != expected for fold in (0, 1)):
            return False
    return True


def convert_to_utc(wall_times: pl.Series, labels: pl.Series | None, local_zone: str) -> pl.Series:
    """Return `wall_times` in UTC. `local_zone` applies to those with no label or an ambiguous one."""
    if labels is None:
        return _localize(wall_times, local_zone)
    labels = labels.fill_null(local_zone)
    resolved = {label: resolve_label(label, local_zone) or local_zone for label in labels.unique()}
    offsets = {label: _parse_offset(resolved_label) for label, resolved_label in resolved.items()}
    shifts = labels.replace_strict(offsets, return_dtype=pl.Duration("us"))
    instants = (wall_times - shifts).dt.replace_time_zone("UTC")
    for label in (label for label, offset in offsets.items() if offset is None):
        instants = instants.fill_null(_localize(wall_times.set(labels != label, None), resolved[label]))
    return instants


def _localize(wall_times: pl.Series, zone: str) -> pl.Series:
    """Convert `wall_times` in `zone` to UTC.

    A time that daylight saving repeats is its first occurrence; one that it skips has the old offset.
    """

    def attach_zone(times: pl.Series) -> pl.Series:
        zoned = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return zoned.dt.convert_time_zone("UTC")

    instants, day = attach_zone(wall_times), timedelta(days=1)
    if instants.null_count() > wall_times.null_count():
        instants = instants.fill_null(attach_zone(wall_times - day) + day)
    return instants


def format_zone(zone: str) -> str:
    """Return `zone` for a message. `Etc/GMT-9` is `UTC+09:00`."""
    fixed = re.fullmatch("Etc/GMT([+-][0-9]+)", zone)
    return f"UTC{-int(fixed[1]):+03d}:00" if fixed else zone
