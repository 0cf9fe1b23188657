"""Options that override the table reader's detection of format, layout and column types."""

import re
from dataclasses import dataclass, fields
from typing import Literal, get_args

from netlet.data.reading.inference.zones import is_zone
from netlet.errors import InputError
from netlet.utils.config_fields import (
    declare_parameter,
    document_parameters,
    validate_parameters,
)
from netlet.utils.constraints import (
    Constraint,
    require_choice,
)
from netlet.utils.option_names import format_option

ColumnType = Literal["number", "boolean", "date", "text"]
DecimalSeparator = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]

_ROW_COUNT = Constraint("an integer >= 0", str.isdecimal)
_DATE_FORMAT = Constraint("a strptime pattern with a year, such as %d%m%Y", re.compile("%-?[YyGFDs]").search)
_YEAR = Constraint("a four-digit year, such as 1930", re.compile("[1-8][0-9]{3}").fullmatch)
_TIME_ZONE = Constraint("an IANA time zone, such as Europe/Berlin", is_zone)


@document_parameters
@dataclass(frozen=True)
class ReadOptions:
    """Options of the table reader. Each is a keyword of `read_table`, and a command-line option."""

    sheet: str | None = declare_parameter(None, None, "Worksheet of a workbook, by name or by 1-based index.")
    member: str | None = declare_parameter(
        None, None, "File to read from a ZIP or tar archive that has several."
    )
    json_path: str | None = declare_parameter(
        None, None, "Path of the table in a JSON document, such as result.rows."
    )
    json_orient: Literal["columns", "index"] | None = declare_parameter(
        None,
        require_choice("columns", "index"),
        "Whether the outer keys of a JSON object of objects are column names or row labels.",
    )
    encoding: str | None = declare_parameter(None, None, "Text encoding, such as cp1251.")
    delimiter: str | None = declare_parameter(None, None, "Field delimiter: one character, 'tab' or 'space'.")
    header: Literal["yes", "no"] | None = declare_parameter(
        None, require_choice("yes", "no"), "Whether the table has a header row."
    )
    skip_rows: str | None = declare_parameter(
        None, _ROW_COUNT, "Number of rows to skip before the table, including empty rows."
    )
    header_rows: str | None = declare_parameter(
        None, _ROW_COUNT, "Number of header rows, including rows of group names and units."
    )
    footer_rows: str | None = declare_parameter(
        None, _ROW_COUNT, "Number of non-empty rows to skip at the end; 0 also keeps total rows."
    )
    ragged: bool = declare_parameter(
        False, None, "Pad short rows with missing values, and truncate long rows."
    )
    literal_quotes: bool = declare_parameter(False, None, "Treat quotation marks as ordinary characters.")
    rename_duplicates: bool = declare_parameter(
        False, None, "Rename duplicate columns to NAME_2, NAME_3 and so on."
    )
    decimal: DecimalSeparator | None = declare_parameter(
        None,
        require_choice(*get_args(DecimalSeparator)),
        "Decimal separator: 1,234 is 1234 with 'point', and 1.234 with 'comma'.",
    )
    date_order: DateOrder | None = declare_parameter(
        None, require_choice(*get_args(DateOrder)), "Order of day, month and year in dates such as 03/04/25."
    )
    date_format: str | None = declare_parameter(
        None, _DATE_FORMAT, "The strptime pattern of dates, such as %d%m%Y."
    )
    first_year: str | None = declare_parameter(
        None, _YEAR, "First year of the 100-year window for two-digit years."
    )
    time_zone: str | None = declare_parameter(
        None, _TIME_ZONE, "Time zone of timestamps that have none, such as Europe/Berlin."
    )
    text: tuple[str, ...] = declare_parameter((), None, "Column to read as text, without type inference.")
    number: tuple[str, ...] = declare_parameter(
        (), None, "Column to read as numbers; unparseable values become missing."
    )
    date: tuple[str, ...] = declare_parameter(
        (), None, "Column to read as dates; unparseable values become missing."
    )

    def __post_init__(self) -> None:
        """Convert each value to the type that the command line would give, and validate it."""
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name == "header" and isinstance(value, bool):
                value = "yes" if value else "no"
            elif option.default == ():
                value = (value,) if isinstance(value, str) else tuple(value or ())
            elif option.default is None and value is not None:
                value = str(value)
            object.__setattr__(self, option.name, value)
        validate_parameters(self, format_option)
        if self.header_rows is not None and (self.header == "no" or not int(self.header_rows)):
            raise InputError(
                f"{format_option('header_rows')} must be at least 1; for a table with no header, "
                f"pass only {format_option('header', 'no')}"
            )
