"""Parse delimited text. Polars parses regular rows; the `csv` module parses the rest, or locates errors."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import polars as pl

from netlet.data.reading.formats.signatures import UNSUPPORTED_DOCUMENTS
from netlet.data.reading.inference.column_parser import is_number_or_date
from netlet.data.reading.inference.numbers import is_zero_padded
from netlet.data.reading.layout.header_detection import SAMPLE_ROWS, find_header
from netlet.data.reading.layout.notes import MAX_NOTE_ROWS, count_note_rows
from netlet.data.reading.layout.summary_labels import get_labelled_statistic
from netlet.data.reading.raw_table import Dialect, RawTable, ReadContext, check_column_count
from netlet.errors import InputError
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option

_SAMPLE_CHARACTERS = 50_000
_DELIMITER_ALIASES = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SINGLE_COLUMN_DELIMITER = "\x1f"  # a control character that is not expected in the text
_CR_MASK = "\ufdd0"  # a noncharacter that hides a carriage return from `csv`

NumberedRow = tuple[int, list[str]]  # the number of the line on which a row ends, and the row's fields


def read_delimited(data: bytes, context: ReadContext) -> RawTable:
    """Read a table from UTF-8 delimited text."""
    parser = DelimitedParser(data, context)
    frame = parser.parse(data)
    parser.finalize()
    return RawTable(parser.names, frame, parser.dialect)


class DelimitedParser:
    """Detects the dialect and the header from the start of a text, and then parses its rows as strings."""

    def __init__(self, data: bytes, context: ReadContext) -> None:
        for description, signature in UNSUPPORTED_DOCUMENTS.items():
            if re.match(signature, data):
                raise InputError(f"it is {description}, not a table; export the table as CSV or XLSX")
        options = context.options
        csv.field_size_limit(2**31 - 1)
        line_offset = int(options.skip_rows or 0)
        head_lines = list(islice(_iterate_lines(data), line_offset, line_offset + SAMPLE_ROWS))
        # Excel accepts a first line such as `sep=;`, which declares the delimiter.
        directive = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', "".join(head_lines[:1]), re.IGNORECASE)
        if directive:
            head_lines, line_offset = head_lines[1:], line_offset + 1
        delimiter = options.delimiter or (
            directive[1] if directive else _detect_delimiter(head_lines, context)
        )
        delimiter = _DELIMITER_ALIASES.get(delimiter, delimiter)
        if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
            raise InputError(
                f"{format_option('delimiter')} must be 'tab', 'space' or one ASCII character other than "
                f"a quotation mark or a line break, got {delimiter!r}"
            )
        dialect = Dialect(delimiter, options.literal_quotes)

        sample = list(_parse_rows(head_lines, dialect))
        line_indices = [0] + [line_number for line_number, _ in sample]  # of the first line of each row
        rows = [row for _, row in sample]
        names, start, data_start = find_header(rows, context)
        if names is not None:
            names = _align_names(names, rows[data_start:], head_lines[line_indices[start]], delimiter)
        self.context, self.names = context, names
        self.first_row = rows[start] if names is None else names
        self.column_count = len(self.first_row)
        check_column_count(self.column_count)
        self.dialect = replace(dialect, line_offset=line_offset + line_indices[data_start])
        self.sample_rows = [row for row in rows[data_start:] if len(row) == self.column_count]
        self.text_schema = pl.Schema({str(index): pl.String() for index in range(self.column_count)})
        self.has_cr_lines = any(
            line.endswith("\r") for line in islice(_iterate_lines(data), line_offset + len(head_lines))
        )
        has_padded_quotes = re.search(rf'{re.escape(delimiter)} +"', "".join(head_lines))
        self.is_polars_compatible = not self.has_cr_lines and not has_padded_quotes
        # The rows from the first ragged one on. They are an error unless they turn out to be a footer.
        self.ragged_tail: list[NumberedRow] = []
        # The rows that the `ragged` option has padded or truncated.
        self.resized_row_count = self.first_resized_line = 0

    def strip_header(self, data: bytes) -> bytes:
        """Return `data` without the lines before its first data row."""
        header_lines = islice(_iterate_lines(data), self.dialect.line_offset)
        return data[sum(len(line.encode()) for line in header_lines) :]

    def parse(self, data: bytes, line_offset: int | None = None) -> pl.DataFrame:
        """Parse the entire text or, if `line_offset` is set, a block of data rows after that many lines."""
        dialect = self.dialect if line_offset is None else replace(self.dialect, line_offset=0)
        can_use_polars = self.is_polars_compatible and not self.ragged_tail
        if can_use_polars and (frame := parse_with_polars(data, dialect, self.text_schema)) is not None:
            return frame
        masked_count = 0
        if not self.has_cr_lines:  # a lone CR is then part of its field, as it is in Polars
            data, masked_count = re.subn(rb"\r(?!\n|\Z)", _CR_MASK.encode(), data)
        lines = islice(_iterate_lines(data), dialect.line_offset, None)
        rows = _parse_rows(
            lines, replace(dialect, line_offset=line_offset or dialect.line_offset), strict=True
        )
        frame = _build_frame(self._normalize_row_lengths(rows), self.text_schema)
        return frame.select(pl.all().str.replace_all(_CR_MASK, "\r")) if masked_count else frame

    def finalize(self) -> None:
        """Check that any ragged rows at the end of the text are its footer, and log the resized rows."""
        if self.ragged_tail:
            self._check_ragged_tail()
        if self.resized_row_count:
            log_message(
                f"padded or truncated {self.resized_row_count:,} row(s) to {self.column_count} fields, "
                f"from line {self.first_resized_line}"
            )

    def _check_ragged_tail(self) -> None:
        def normalize_row(row: list[str]) -> list[str]:
            return [field.strip() for field in _resize_row(row, self.column_count)]

        footer_rows = self.context.options.footer_rows
        if footer_rows is not None:
            footer_count = int(footer_rows)
        elif first_rows := list(map(normalize_row, self.sample_rows)):
            last_rows = [normalize_row(row) for _, row in self.ragged_tail]
            footer_count = count_note_rows(last_rows, first_rows, len(first_rows) + len(last_rows))
        else:
            footer_count = 0
        other_rows = [row for _, row in self.ragged_tail[: max(len(self.ragged_tail) - footer_count, 0)]]
        if other_rows and (footer_rows is not None or not all(map(self._is_summary_row, other_rows))):
            raise self._build_ragged_error()
        if footer_rows is None:
            line_number, row = self.ragged_tail[0]
            description = "summary rows" if other_rows else "notes"
            log_message(
                f"skipped the {description} from line {line_number}, {next(filter(None, row))[:40]!r}"
            )

    def _is_summary_row(self, row: list[str]) -> bool:
        """Return whether `row` is a label such as `Total`, which no sample row has, followed by numbers."""
        label, *values = filter(None, map(str.strip, row))
        return (
            len(row) <= self.column_count
            and not is_number_or_date(label)
            and get_labelled_statistic(label) is not None
            and all(map(is_number_or_date, values))
            and not any(label in map(str.strip, other) for other in self.sample_rows if other != row)
        )

    def _build_ragged_error(self) -> InputError:
        line_number, row = self.ragged_tail[0]
        return InputError(
            f"line {line_number} has {len(row)} field(s), expected {self.column_count}; correct it, or pass "
            f"{format_option('ragged', True)} to pad short rows and truncate long ones, "
            f"or {format_option('footer_rows')} if it is a footer"
        )

    def _normalize_row_lengths(self, rows: Iterator[NumberedRow]) -> Iterator[list[str]]:
        """Yield rows of `column_count` fields. Blank lines and trailing blank fields are ignored."""
        options, column_count = self.context.options, self.column_count
        min_field_count = max(index + 1 for index, field in enumerate(self.first_row) if field.strip())
        footer_rows = options.footer_rows
        follows_blank_line = False
        for line_number, row in rows:
            if self.ragged_tail and "".join(row).strip():
                self.ragged_tail.append((line_number, row))
                if len(self.ragged_tail) > int(footer_rows or MAX_NOTE_ROWS):
                    raise self._build_ragged_error()
            elif len(row) == column_count:
                follows_blank_line = False
            elif not "".join(row).strip():
                follows_blank_line = True
                if column_count > 1 and len(row) < 2:
                    continue
            elif (
                follows_blank_line
                and len(row) == 1
                and column_count > 2
                and not is_number_or_date(row[0])
                and not footer_rows
            ):
                log_message(f"skipped the note on line {line_number}, {row[0][:40]!r}")
                continue
            elif len(row) < min_field_count or "".join(row[column_count:]).strip():
                if options.ragged:
                    self.resized_row_count += 1
                    self.first_resized_line = self.first_resized_line or line_number
                else:
                    self.ragged_tail.append((line_number, row))
            # If `footer_rows` is set, the caller counts and drops the footer, so its rows are yielded too.
            if self.ragged_tail and footer_rows is None:
                continue
            yield row if len(row) == column_count else _resize_row(row, column_count)


def parse_with_polars(source: bytes | Path, dialect: Dialect, schema: pl.Schema) -> pl.DataFrame | None:
    """Parse `source` with Polars, or return None if a row is irregular.

    A row is irregular if it has invalid quoting, a wrong field count, a value that does not fit `schema`, or
    a zero-padded integer such as `007`.
    """
    integer_names = [name for name, dtype in schema.items() if dtype == pl.Int64]
    scan = pl.scan_csv(
        source.absolute() if isinstance(source, Path) else source,
        has_header=False,
        schema=schema | dict.fromkeys(integer_names, pl.String()),
        separator=dialect.delimiter,
        quote_char=None if dialect.literal_quotes else '"',
        skip_lines=dialect.line_offset,
        glob=False,
    )
    if integer_names:
        integers = pl.col(integer_names)
        scan = scan.with_columns(integers.cast(pl.Int64), padded=pl.any_horizontal(is_zero_padded(integers)))
    try:
        frame = scan.collect(engine="streaming")
    except pl.exceptions.PolarsError:
        return None
    if integer_names and frame.drop_in_place("padded").any():
        return None
    if not frame.to_series(-1).has_nulls():
        return frame
    # Polars silently pads a short row, and reads a blank line as a row. The delimiter count reveals both.
    quoted_counts = frame.select(pl.col(pl.String).str.count_matches(dialect.delimiter, literal=True).sum())
    delimiter_count = _count_delimiters(source, dialect) - sum(column[0] for column in quoted_counts)
    if delimiter_count != len(frame) * (frame.width - 1):
        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
        if frame.width > 1 and frame.select(pl.all_horizontal(pl.exclude("0").is_null()).any()).item():
            return None  # the row may be a note, whose missing delimiters those of an empty row would offset
    return frame if delimiter_count == len(frame) * (frame.width - 1) else None


def _count_delimiters(source: bytes | Path, dialect: Dialect) -> int:
    """Count the delimiter characters after the header, including those inside quotes."""
    delimiter_byte = ord(dialect.delimiter)
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        deque(islice(file, dialect.line_offset), maxlen=0)
        return sum(count_byte(block, delimiter_byte) for block in iter(lambda: file.read(1 << 18), b""))


def count_byte(data: bytes, byte: int) -> int:
    """Return the number of occurrences of `byte` in `data`."""
    if len(data) < 1 << 18:
        return data.count(byte)
    import numpy as np  # several times as fast, which outweighs the import time on a large file

    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte))


def _iterate_lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _resize_row(row: list[str], field_count: int) -> list[str]:
    """Pad `row` with empty fields, or truncate it, to `field_count` fields."""
    return (row + [""] * field_count)[:field_count]


def _parse_rows(lines: Iterable[str], dialect: Dialect, strict: bool = False) -> Iterator[NumberedRow]:
    """Parse `lines` with the `csv` module. Line numbers start after `dialect.line_offset`."""
    delimiter, line_number = dialect.delimiter, dialect.line_offset
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
    elif not dialect.literal_quotes:
        # Remove the spaces around a quoted field. An unquoted field keeps its spaces, as it does in Polars.
        escaped = re.escape(delimiter)
        padding = re.compile(rf'(?:^|(?<={escaped})) *("(?:[^"]|"")*+"?)(?: +(?={escaped}|\r?$))?')

        def remove_padding(line: str) -> str:
            continues_quoted_field = line_number < dialect.line_offset + reader.line_num
            prefix = '"' if continues_quoted_field else ""
            return padding.sub(r"\1", prefix + line)[len(prefix) :]

        lines = (remove_padding(line) if '" ' in line or ' "' in line else line for line in lines)
    quote = None if dialect.literal_quotes else '"'
    reader = csv.reader(
        lines, delimiter=delimiter, quotechar=quote, skipinitialspace=delimiter == " ", strict=strict
    )
    try:
        for row in reader:
            line_number = dialect.line_offset + reader.line_num
            yield line_number, row
    except csv.Error:
        raise InputError(
            f"line {line_number + 1} has an unmatched quotation mark; correct it, "
            f"or pass {format_option('literal_quotes', True)}"
        ) from None


def _detect_delimiter(head_lines: list[str], context: ReadContext) -> str:
    """Return the delimiter. Under a header of one name, spaces and commas are part of the values."""
    first_line, *other_lines = [line.strip() for line in head_lines if line.strip()] or [""]
    has_single_name = (
        other_lines and not re.search("[\t;|,]", first_line) and not re.fullmatch(r"[\d\W]+", first_line)
    )
    # A space is a candidate only if no other delimiter occurs, apart from quoted text and decimal commas.
    masked_lines = [
        re.sub(r'"[^"]*"|(?<=\d),(?=\d)', "_", line) for line in other_lines[len(other_lines) // 2 :]
    ]
    is_space_candidate = " " in first_line and all(
        " " in line and not re.search("[\t;|,]", line) for line in masked_lines
    )
    if first_line in (context.training_names or ()):
        return _SINGLE_COLUMN_DELIMITER
    if has_single_name and not is_space_candidate and all(map(is_number_or_date, other_lines)):
        return _SINGLE_COLUMN_DELIMITER
    sample = "".join(head_lines)[:_SAMPLE_CHARACTERS]
    candidates = [delimiter for delimiter in "\t;|," if delimiter in sample]
    if is_space_candidate:
        candidates.append(" ")
    if len(candidates) < 2:
        return candidates[0] if candidates else _SINGLE_COLUMN_DELIMITER
    import clevercsv  # slow to import, so it is used only to choose among several candidates

    sample = re.sub(r" *([\t;|,\r\n]) *", r"\1", sample)
    if (dialect := clevercsv.Detector().detect(sample, delimiters=candidates)) is None:
        raise InputError(f"its delimiter is ambiguous; pass {format_option('delimiter')}")
    return dialect.delimiter or _SINGLE_COLUMN_DELIMITER


def _align_names(names: list[str], data_rows: list[list[str]], header_line: str, delimiter: str) -> list[str]:
    """Return `names` without NumPy's leading `#`, or with the name that R omits above its row labels."""
    field_counts = {len(row) for row in data_rows if row}
    if header_line.startswith("# ") and field_counts == {len(names) - 1}:
        return names[1:]
    has_extra_field = field_counts == {len(names) + 1} and any(row and row[-1] for row in data_rows)
    return ["", *names] if has_extra_field and (delimiter in "\t " or header_line.startswith('"')) else names


def _build_frame(rows: Iterator[list[str]], schema: pl.Schema) -> pl.DataFrame:
    """Build a frame in batches, since Python strings take many times the memory of Polars strings."""
    frames = [pl.DataFrame(schema=schema)]
    while batch := list(islice(rows, max(1000, 200_000 // len(schema)))):
        frames.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(frames).select(pl.all().replace("", None))
