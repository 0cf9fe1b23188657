"""Infer the date order and the century of a column from the distribution of its dates."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import pairwise
from typing import Self

import polars as pl

from netlet.data.reading.inference.zones import ZoneSample

_BIRTH_COLUMN = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])|geburt|naissance|nacimiento|nascita|生年")
_MAX_FUTURE_YEARS = 20  # in training, a two-digit year is at most this many years after today
MIN_DAY_RANGE = 27  # a field with at least this range is taken to be the day of the month


@dataclass
class DateStatistics:
    """Mergeable statistics of a column's dates, parsed in one format."""

    days: dict[date, None] = field(default_factory=dict)  # distinct, in row order; only if ambiguous
    short_years: set[int] = field(default_factory=set)  # from 0 to 99
    full_years: set[int] = field(default_factory=set)  # includes at least the minimum and the maximum
    zone_ranges: dict[tuple[str, int], tuple[datetime, datetime]] = field(default_factory=dict)
    """The first and last wall-clock time of each zone label in each month."""
    has_naive: bool = False  # some value has no zone label

    def __add__(self, later: Self) -> Self:
        ranges = dict(self.zone_ranges)
        for key, bounds in later.zone_ranges.items():
            times = (*bounds, *ranges.get(key, ()))
            ranges[key] = min(times), max(times)
        return type(self)(
            self.days | later.days,
            self.short_years | later.short_years,
            self.full_years | later.full_years,
            ranges,
            self.has_naive or later.has_naive,
        )

    @classmethod
    def from_parsed(
        cls, wall_times: pl.Series, labels: pl.Series | None, is_short: pl.Series, keep_days: bool
    ) -> Self:
        """Return the statistics of parsed `wall_times`. `is_short` marks those with a two-digit year."""
        years = wall_times.dt.year()
        statistics = cls(
            short_years=set((years.filter(is_short) % 100).drop_nulls().unique()),
            full_years=set(years.filter(~is_short).drop_nulls().unique()),
            has_naive=labels is None or (labels.is_null() & wall_times.is_not_null()).any(),
        )
        if keep_days:
            statistics.days = dict.fromkeys(wall_times.cast(pl.Date).drop_nulls().unique(maintain_order=True))
        if labels is not None:
            rows = pl.DataFrame(
                {"time": wall_times, "label": labels, "month": 12 * years + wall_times.dt.month()}
            )
            ranges = rows.drop_nulls().filter(pl.col("time").dt.year() < 9999).group_by("label", "month")
            bounds = ranges.agg(first=pl.col("time").min(), last=pl.col("time").max())
            statistics.zone_ranges = {
                (label, month): (first, last) for label, month, first, last in bounds.rows()
            }
        return statistics

    @classmethod
    def from_typed(cls, timestamps: pl.Series, zone: str | None) -> Self:
        """Return the statistics of a Date or Datetime series whose dtype has the time zone `zone`."""
        years = timestamps.gather([timestamps.arg_min() or 0, timestamps.arg_max() or 0]).dt.year()
        bounds = [datetime(min(max(year, 2), 9998), 1, 1) for year in years.drop_nulls()]
        ranges = {(zone, 0): (bounds[0], bounds[-1])} if zone and bounds else {}
        return cls(full_years={bound.year for bound in bounds}, zone_ranges=ranges, has_naive=not zone)

    @property
    def zone_samples(self) -> frozenset[ZoneSample]:
        """The endpoints of `zone_ranges`, each with its label."""
        return frozenset((label, time) for (label, _), bounds in self.zone_ranges.items() for time in bounds)


def infer_order[Key](days_by_order: Mapping[Key, Sequence[date]]) -> tuple[Key, str] | None:
    """Return the only order in which the distinct dates have a regular pattern, and its description."""
    for predicate, description in (
        (_are_evenly_spaced, "evenly spaced"),
        (_span_few_years, "spread over the days of a few years"),
        (_are_sorted, "sorted"),
    ):
        orders = [order for order, days in days_by_order.items() if predicate(days)]
        if len(orders) == 1:
            return orders[0], description
        if orders:
            days_by_order = {order: days_by_order[order] for order in orders}
    return None


def _are_evenly_spaced(days: Sequence[date]) -> bool:
    """Return whether the step is a constant number of days, or of months on one day or at month end."""
    pairs = list(pairwise(sorted(days)))
    day_steps = {(later - earlier).days for earlier, later in pairs}
    month_steps = {12 * (later.year - earlier.year) + later.month - earlier.month for earlier, later in pairs}
    month_days = {min(day.day, 28) for day in days}
    return len(days) >= 5 and (len(day_steps) == 1 or len(month_steps) == len(month_days) == 1)


def _span_few_years(days: Sequence[date]) -> bool:
    """Return whether the dates span few years. Days that are misread as years would span about 30."""
    month_days = {day.day for day in days}
    return (
        len(month_days) >= 8
        and max(month_days) - min(month_days) >= MIN_DAY_RANGE
        and max(days).year - min(days).year <= 15
    )


def _are_sorted(days: Sequence[date]) -> bool:
    return len(days) >= 8 and len({earlier < later for earlier, later in pairwise(days)}) == 1


def expand_years(short_years: Collection[int], first_year: int) -> set[int]:
    """Map two-digit years into the 100-year window that starts at `first_year`."""
    return {first_year + (year - first_year) % 100 for year in short_years}


def infer_first_year(name: str, statistics: DateStatistics) -> int:
    """Return the first year of the 100-year window for two-digit years in the column `name`.

    The column's years take the shortest range that does not reach far into the future, or into it at all
    for birth dates. The window is centered on that range, subject to the same upper bound.
    """
    today = date.today().year
    max_year = today if _BIRTH_COLUMN.search(name) else today + _MAX_FUTURE_YEARS

    def find_shortest_range(last_years: range) -> tuple[int, int]:
        candidates = (
            expand_years(statistics.short_years, last - 99) | statistics.full_years for last in last_years
        )
        ranges = [(min(years, default=today), max(years, default=today)) for years in candidates]
        return min(ranges, key=lambda bounds: bounds[1] - bounds[0])

    low, high = find_shortest_range(range(max_year, today - 1, -1))
    if (
        statistics.short_years and high - low >= 94
    ):  # the upper bound splits a run of years, such as 1920 to 1999
        low, high = find_shortest_range(range(max_year, today - 50, -1))
    last_year = min(high + max(99 - (high - low), 0) // 2, max(max_year, high + 10))
    if statistics.short_years and high - low > 99:  # four-digit years must not displace the two-digit ones
        last_year = min(last_year, max_year)
    return min(max(last_year - 99, 1000), 9899)
