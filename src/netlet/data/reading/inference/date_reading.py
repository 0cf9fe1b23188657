"""Choose the time zone and the century of a date column, from the options, training or its values."""

from collections.abc import Mapping
from datetime import date

from netlet.data.reading.inference import zones
from netlet.data.reading.inference.column_statistics import CellReference
from netlet.data.reading.inference.date_inference import DateStatistics, expand_years, infer_first_year
from netlet.data.reading.inference.dates import POSIX_FIRST_YEAR
from netlet.data.reading.inference.locale_inference import LocaleResolver
from netlet.errors import InputError
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option


def choose_first_year(name: str, statistics: DateStatistics, locale_resolver: LocaleResolver) -> int:
    """Return `ParseSpec.first_year` for the column `name`."""
    locale = locale_resolver.training_locale
    if locale_resolver.options.first_year:
        return int(locale_resolver.options.first_year)
    if locale.legacy:
        return POSIX_FIRST_YEAR
    if name in locale.first_years:
        return locale.first_years[name]
    first_year = infer_first_year(name, statistics)
    years = expand_years(statistics.short_years, first_year)
    if years and not POSIX_FIRST_YEAR <= min(years) <= max(years) <= date.today().year:
        hint = f"; see {format_option('first_year')}" if locale_resolver.accepts_options else ""
        log_message(f"column {name!r}: two-digit years are read as {min(years)} to {max(years)}{hint}")
    return first_year


def choose_zones(
    name: str,
    statistics: DateStatistics,
    first_by_zone: Mapping[str, CellReference],
    has_times: bool,
    locale_resolver: LocaleResolver,
) -> tuple[str | None, str | None]:
    """Return `ParseSpec.zone` and `ParseSpec.local_zone` for the column `name`.

    `first_by_zone` is that of the column's `ColumnStatistics`, and supplies the values that errors quote.
    """

    def format_location(label: str) -> str:
        return f"column {name!r}" + (f", {first_by_zone[label]}" if label in first_by_zone else "")

    option_zone = locale_resolver.options.time_zone
    training_zone = locale_resolver.training_locale.zones.get(name)
    hint = f"; see {format_option('time_zone')}" if locale_resolver.accepts_options else ""
    samples = statistics.zone_samples
    if training_zone == zones.NAIVE:
        if samples and not option_zone:
            log_message(
                f"column {name!r} has times with a time zone, but had none in training, so their wall-clock "
                f"times are used without conversion{hint}"
            )
        return None, option_zone
    zone: str | None
    local_zone: str | None
    if locale_resolver.training_locale.legacy:
        zone, local_zone = None, option_zone or "UTC"
    elif training_zone == zones.MULTIPLE_ZONES:
        zone, local_zone = "UTC", option_zone or None
    elif training_zone:
        zone, local_zone = training_zone, option_zone or training_zone
    elif samples or (option_zone and has_times):
        local_zone = option_zone or zones.infer_zone(samples)
        zone = local_zone or "UTC"
    else:
        return None, None
    for label in sorted({label for label, _ in samples}):
        if zones.resolve_label(label, local_zone) is None:
            choices = " or ".join(
                format_option("time_zone", choice) for choice in zones.AMBIGUOUS_LABELS[label]
            )
            raise InputError(f"{format_location(label)} has the ambiguous time zone {label}; pass {choices}")
    if statistics.has_naive and zone and not option_zone:
        source = "in training" if training_zone else "in its other rows"
        if local_zone is None:
            raise InputError(
                f"{format_location(zones.NAIVE)} has no time zone, and the column has several zones "
                f"{source}; add the zone to each value, or pass {format_option('time_zone')}"
            )
        log_message(
            f"column {name!r} has times without a time zone; they are read as local to "
            f"{zones.format_zone(local_zone)}, the column's time zone {source}{hint}"
        )
    return zone, local_zone
