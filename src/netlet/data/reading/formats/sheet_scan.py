"""Scan a workbook for what python-calamine does not check or report.

The library allocates a dense grid for a sheet, and aborts the process if that fails, so the extent of the
filled cells is checked here first. A sheet's declared dimension is not used: it counts formatted empty cells.
"""

import io
import re
import struct
import zipfile
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from html import unescape
from pathlib import PurePosixPath
from string import ascii_uppercase, digits
from xml.etree import ElementTree

from netlet.data.expansion import check_expansion
from netlet.data.reading.limits import MAX_SHEET_CELLS, MAX_SPARSE_CELLS
from netlet.errors import InputError

Position = tuple[int, int]  # row index and column index, from 0 at cell A1

_SHARED_PART = re.compile(
    r"(.*/)?((workbook|styles|sharedStrings|manifest)\.(xml|bin)|.*\.rels|mimetype)", re.IGNORECASE
)
_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,7})(\d{1,10})""")
_NEGATIVE_CELL = re.compile(
    rb"<(?:\w+:)?c(\s[^<>]*+)>\s*+(?:<(?:\w+:)?f[^<]*+(?:</(?:\w+:)?f>\s*+)?)?"
    rb"<(?:\w+:)?v>(-\d*\.?\d+(?:[eE][+-]?\d+)?)<"
)
_LONG_STRING_BYTES = 512
_LOADED_CELL_BYTES = 32  # in the library's grid
_XLS_SHEET_START = 0x0809  # BOF
# FORMULA, MULRK, RSTRING, LABELSST, NUMBER, LABEL, BOOLERR and RK
_XLS_CELL_TYPES = frozenset({0x0006, 0x00BD, 0x00D6, 0x00FD, 0x0203, 0x0204, 0x0205, 0x027E})
# NUMBER, RK and LABELSST records in the first 128 columns, which alone cannot exceed `MAX_SPARSE_CELLS`
_XLS_CELL_RUN = re.compile(
    rb"(\x03\x02\x0e\x00..[\x00-\x7f]\x00.{10}|(?:\x7e\x02|\xfd\x00)\x0a\x00..[\x00-\x7f]\x00.{6})++",
    re.DOTALL,
)
_ODS_ELEMENT = re.compile(rb"<table:(table|table-row)(?=[\s>/])([^>]*)>")
_ODS_CELL = re.compile(rb"<table:(?:covered-)?table-cell(?=[\s>/])([^>]*)>")


@dataclass
class SheetScan:
    """What a scan found in one sheet."""

    has_merges: bool = True  # False if asking the library for the merged ranges is unnecessary or unsupported
    merges: list[tuple[Position, Position]] = field(default_factory=list)  # inclusive; for ODS only
    uncached_formulas: list[Position] = field(default_factory=list)
    errors: list[Position] = field(default_factory=list)  # for ODS only, where an error may have the value 0


class WorkbookScanner:
    """Checks a ZIP-based workbook. Construct it before the library opens the file."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.parts: dict[str, bytes] = {}
        self.shared_string_bytes: list[int] = []
        self.ods_scans: dict[str, SheetScan] | None = None
        for member in archive.infolist():
            name = PurePosixPath(member.filename.replace("\\", "/")).name.lower()
            if member.filename.lower() == "content.xml":  # the library loads every ODS sheet at once
                self.ods_scans = _scan_ods(self._read_member(member), member.compress_size)
            elif _SHARED_PART.fullmatch(name):
                data = self._read_member(member)
                if name.startswith("workbook"):
                    self.parts[name] = data
                elif name == "sharedstrings.xml":
                    self.shared_string_bytes = list(map(len, re.split(rb"</(?:\w+:)?si>", data)))

    def scan_sheet(self, sheet_name: str) -> SheetScan:
        """Check the extent of one sheet. Call this before the library loads the sheet."""
        if self.ods_scans is not None:
            return self.ods_scans.get(sheet_name, SheetScan(has_merges=False))
        scan, part_name = SheetScan(), self._find_part_name(sheet_name)
        for member in self.archive.infolist():
            name = member.filename.replace("\\", "/").lower()
            if name.endswith(f"/{part_name}" if part_name else ".xml"):
                xml = self._read_member(member)
                self._check_shared_strings(xml)
                part_scan = _scan_xlsx(xml, self.parts.get("workbook.xml", b""))
                scan = part_scan if part_name else scan
            elif name.endswith(".bin") and re.search("sheets/(?!binaryindex)", name):
                _check_xlsb(self._read_member(member))
        return scan

    def find_negative_numbers(self, sheet_name: str) -> dict[Position, float]:
        """Return the stored value of each negative numeric cell of an XLSX sheet."""
        part_name, numbers = self._find_part_name(sheet_name), {}
        for member in self.archive.infolist():
            if part_name and member.filename.replace("\\", "/").lower().endswith(f"/{part_name}"):
                xml = self._read_member(member)
                for match in _NEGATIVE_CELL.finditer(xml) if b"v>-" in xml else ():
                    if reference := _parse_reference(match[1]):
                        numbers[reference[0] - 1, reference[1] - 1] = float(match[2])
        return numbers

    @property
    def uses_1904_dates(self) -> bool:
        return bool(re.search(rb"""date1904\s*=\s*["'](?:1|true)""", self.parts.get("workbook.xml", b"")))

    def _check_shared_strings(self, xml: bytes) -> None:
        """Check the size of a sheet's text. The library copies a shared string into each of its cells."""
        sizes = self.shared_string_bytes
        if max(sizes, default=0) > _LONG_STRING_BYTES:
            indices = map(int, re.findall(rb""" t=["']s["'][^>]*>\s*<[\w:]*v>(\d+)""", xml))
            compressed_bytes = sum(member.compress_size for member in self.archive.infolist())
            check_expansion(sum(sizes[index] for index in indices if index < len(sizes)), compressed_bytes)

    def _find_part_name(self, sheet_name: str) -> str | None:
        """Return the lower-case file name of the XML part that holds a sheet."""
        if not {"workbook.xml", "workbook.xml.rels"} <= self.parts.keys():
            return None
        relationships = ElementTree.fromstring(self.parts["workbook.xml.rels"].strip())
        targets = {element.get("Id"): element.get("Target", "") for element in relationships}
        for sheet in ElementTree.fromstring(self.parts["workbook.xml"].strip()).iterfind(".//{*}sheet"):
            for attribute, value in sheet.items():
                if sheet.get("name") == sheet_name and attribute.endswith("}id") and value in targets:
                    return PurePosixPath(targets[value]).name.lower()
        return None

    def _read_member(self, member: zipfile.ZipInfo) -> bytes:
        """Read a member, and reject one that is larger than declared: the library would read all of it."""
        oversized = copy(member)
        oversized.file_size += 1
        with self.archive.open(oversized) as stream:
            data = stream.read(oversized.file_size)
        if len(data) != member.file_size:
            raise zipfile.BadZipFile(f"{member.filename} does not have its declared size")
        return data


def _check_extent(row_count: int, column_count: int, stored_bytes: int) -> None:
    """Check the range from A1 to the last filled row and column of a sheet that takes `stored_bytes`."""
    cell_count = row_count * column_count
    if cell_count > MAX_SPARSE_CELLS and cell_count > (max_cells := _get_cell_limit(stored_bytes)):
        raise InputError(
            f"a sheet's cells extend to {format_position((row_count - 1, column_count - 1))}, which is "
            f"over the limit of {max_cells:,} cells for a sheet of its size; delete any stray cells"
        )


def format_position(position: Position) -> str:
    """Return the A1 reference of a cell."""
    return f"{_format_column(position[1] + 1)}{position[0] + 1}"


def _get_cell_limit(stored_bytes: int) -> int:
    """A filled cell is stored in 10 to 100 bytes, so only an almost empty sheet has more cells than bytes."""
    return min(max(MAX_SPARSE_CELLS, stored_bytes), MAX_SHEET_CELLS)


def _format_column(number: int) -> str:
    return _format_column((number - 1) // 26) + ascii_uppercase[(number - 1) % 26] if number > 0 else ""


def _parse_reference(attributes: bytes) -> tuple[int, int] | None:
    """Return the row and column numbers, from 1, of an `r` attribute. A row's column number is 0."""
    if not (match := _REFERENCE.search(attributes)):
        return None
    letters = match[1].upper()[::-1]
    return int(match[2]), sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters))


def _build_range_pattern(maximum: str, alphabet: str) -> bytes:
    """Return a pattern for the strings up to `maximum`, ordered by length and then by `alphabet`."""
    symbol = f"[{alphabet[0]}-{alphabet[-1]}]"
    options = [f"{symbol}{{1,{len(maximum) - 1}}}"] if len(maximum) > 1 else []
    for index, character in enumerate(maximum):
        if smaller := alphabet[: alphabet.index(character)]:
            options.append(f"{maximum[:index]}[{smaller}]{symbol}{{{len(maximum) - index - 1}}}")
    return f"(?:{'|'.join([*options, maximum])})".encode()


def _scan_xlsx(xml: bytes, workbook_xml: bytes) -> SheetScan:
    if not (sheet_data := re.search(rb"<([\w.-]+:)?sheetData", xml)):
        return SheetScan(has_merges=False)
    prefix = sheet_data[1] or b""
    _check_xlsx_extent(xml, prefix)
    scan = SheetScan(has_merges=xml.find(b"mergeCell", xml.rfind(b"sheetData>")) >= 0)
    if b"</%sf>" % prefix not in xml:
        return scan
    formula_start = rb"<@c(\s[^>]*+)>\s*+<@f(?:\s[^>]*/>|(?:\s[^>]*+)?>[^<]*+</@f>)\s*+"
    empty_value = rb"(?:<@v\s*/>|<@v></@v>)?\s*</@c>"

    def compile_pattern(value_pattern: bytes) -> re.Pattern[bytes]:
        return re.compile((formula_start + value_pattern).replace(b"@", re.escape(prefix)))

    # XlsxWriter stores 0 as the value of every formula, and asks the spreadsheet program to recalculate.
    has_placeholders = b'fullCalcOnLoad="1"' in workbook_xml and not compile_pattern(rb"<@v>(?!0?<)").search(
        xml
    )
    for match in compile_pattern(b"" if has_placeholders else empty_value).finditer(xml):
        is_empty_string = b't="str"' in match[1] and (has_placeholders or b"v" in match[0][-16:])
        if not is_empty_string and (reference := _parse_reference(match[1])):
            scan.uncached_formulas.append((reference[0] - 1, reference[1] - 1))
    return scan


def _check_xlsx_extent(xml: bytes, prefix: bytes) -> None:
    """Check the extent with one search if the last filled cell is in the last row, and else cell by cell."""
    cell_tag = rb"<%sc(?=[\s>])" % re.escape(prefix)
    has_content = rb"(?<!/)>(?!\s*</)"
    last_value = xml.rfind(b"</%sv>" % prefix)
    last_value = max(last_value, xml.rfind(b"</%sis>" % prefix, max(last_value, 0)), 0)
    last_start = xml.rfind(b"<%sc " % prefix, 0, last_value)
    last_cell = _parse_reference(xml[last_start : xml.find(b">", last_start)]) if last_start >= 0 else None
    if last_cell and (last_row := last_cell[0]):
        _check_extent(*last_cell, len(xml))
        columns = _build_range_pattern(_format_column(_get_cell_limit(len(xml)) // last_row), ascii_uppercase)
        rows = _build_range_pattern(str(last_row), digits)
        outside = re.search(rb'%s(?![^>]*? r="%s%s")[^>]*+%s' % (cell_tag, columns, rows, has_content), xml)
        if not outside:
            return
        if reference := _parse_reference(outside[0]):
            _check_extent(max(last_row, reference[0]), reference[1], len(xml))
    row = column = row_count = column_count = 0
    for match in re.finditer(rb"<%s(c|row)(?=[\s>/])([^>]*+)(%s)?" % (re.escape(prefix), has_content), xml):
        reference = _parse_reference(match[2])
        if match[1] == b"row":
            row, column = reference[0] if reference else row + 1, 0
            continue
        cell_row, column = reference or (row, column + 1)
        if (cell_row > row_count or column > column_count) and match[3]:
            row_count, column_count = max(cell_row, row_count), max(column, column_count)
            _check_extent(row_count, column_count, len(xml))


def check_xls(data: bytes) -> None:
    """Walk the records of an XLS file. The library loads every sheet of one at once."""
    import olefile

    with olefile.OleFileIO(io.BytesIO(data)) as container:
        name = next(filter(container.exists, ("Workbook", "Book")), None)
        stream = container.openstream(name).read() if name else b""
    offset = row_count = column_count = earlier_cells = 0
    while offset + 8 <= len(stream):
        if run := _XLS_CELL_RUN.match(stream, offset):  # cells are in row order, so only the last counts
            offset = run.start(1)
        record_type, size, row, column = struct.unpack_from("<4H", stream, offset)
        if record_type == _XLS_SHEET_START:
            row_count, column_count, earlier_cells = 0, 0, earlier_cells + row_count * column_count
        elif record_type in _XLS_CELL_TYPES and (row >= row_count or column >= column_count):
            row_count, column_count = max(row + 1, row_count), max(column + 1, column_count)
            _check_extent(row_count, column_count, len(data))
            check_expansion(earlier_cells * _LOADED_CELL_BYTES, len(data))
        offset += 4 + size


@cache
def _compile_xlsb_cells(column_count: int) -> re.Pattern[bytes]:
    """Match a run of XLSB number and shared-string records in the first `column_count` columns."""
    column = rb"[\x00-\x%02x]\x00\x00\x00" % (column_count - 1)
    return re.compile(rb"(?:[\x02\x07]\x0c%s.{8}|\x05\x10%s.{12})++" % (column, column), re.DOTALL)


def _check_xlsb(data: bytes) -> None:
    """Walk the records of an XLSB sheet. Each has a variable-length type and size, then its payload."""
    offset = row = row_count = column_count = 0
    while offset + 2 < len(data):
        if row < row_count and (
            known_cells := _compile_xlsb_cells(min(column_count, 256)).match(data, offset)
        ):
            offset = known_cells.end()
            continue
        record_type = data[offset]
        offset += 3 if record_type & 0x80 else 2
        size = data[offset - 1]
        if size & 0x80:
            size &= 0x7F
            for shift, byte in zip((7, 14, 21), data[offset : offset + 3], strict=False):
                size, offset = size | (byte & 0x7F) << shift, offset + 1
                if not byte & 0x80:
                    break
        if record_type == 0:  # BrtRowHdr
            row = int.from_bytes(data[offset : offset + 4], "little")
        elif 2 <= record_type <= 11:  # the cell records that have a value
            column = int.from_bytes(data[offset : offset + 4], "little")
            if row >= row_count or column >= column_count:
                row_count, column_count = max(row + 1, row_count), max(column + 1, column_count)
                _check_extent(row_count, column_count, len(data))
        offset += size


def _get_count(attributes: bytes, name: bytes) -> int:
    """Return the value of a count attribute whose name ends with `name`, or 1 if it is absent."""
    match = re.search(name + rb"""\s*=\s*["']\+?(\d+)""", attributes) if name in attributes else None
    return int(match[1]) if match else 1


def _scan_ods(xml: bytes, compressed_bytes: int) -> dict[str, SheetScan]:
    """Scan every sheet. ODS stores runs of equal rows, cells and spaces once, with a repeat count."""
    scans: dict[str, SheetScan] = {}
    scan, row, column_count, sheet_cells, earlier_cells, expanded_bytes = SheetScan(), 0, 0, 0, 0, 0
    has_special_cells, has_space_runs = b"-spanned" in xml or b"table:formula" in xml, b"text:c" in xml
    elements = list(_ODS_ELEMENT.finditer(xml))
    for element, following in zip(elements, [*elements[1:], None], strict=False):
        if element[1] == b"table":
            name = re.search(rb"""table:name=(["'])(.*?)\1""", element[2])
            sheet_name = unescape(name[2].decode()) if name else ""
            scan = scans[sheet_name] = SheetScan(has_merges=False)
            row, column_count, sheet_cells, earlier_cells = 0, 0, 0, earlier_cells + sheet_cells
            continue
        row_end = xml.rfind(b"</table:table-row", element.end(), following.start() if following else len(xml))
        cells = xml[element.end() : max(row_end, 0)]
        if has_special_cells and (b"-spanned" in cells or b"table:formula" in cells):
            _scan_ods_cells(cells, row, scan)
        row_repeat = _get_count(element[2], b"rows-repeated")
        row += row_repeat
        if (last_value := cells.rfind(b"office:")) < 0:  # only a filled cell has such an attribute
            continue
        filled_end = cells.find(b"<table:", last_value)
        cells = cells[:filled_end] if filled_end >= 0 else cells
        width, row_bytes = cells.count(b"<table:"), len(cells)
        if b"-repeated" in cells:
            for cell in cells.split(b"<table:"):
                repeat = _get_count(cell, b"columns-repeated") - 1
                width += repeat
                row_bytes += repeat * _count_ods_bytes(cell) if b"office:" in cell else 0
        if has_space_runs:
            row_bytes += _count_ods_bytes(cells)
        column_count = max(width, column_count)
        sheet_cells, expanded_bytes = row * column_count, expanded_bytes + row_repeat * row_bytes
        _check_extent(row, column_count, len(xml))
        check_expansion(expanded_bytes + earlier_cells * _LOADED_CELL_BYTES, compressed_bytes)
    return scans


def _count_ods_bytes(cells: bytes) -> int:
    """Return the size of `cells` with each run of spaces expanded."""
    return len(cells) + sum(map(int, re.findall(rb"""text:c\s*=\s*["']\+?(\d+)""", cells)))


def _scan_ods_cells(cells: bytes, row: int, scan: SheetScan) -> None:
    column = 0
    for attributes in _ODS_CELL.findall(cells):
        if b"-spanned" in attributes:
            height, width = (_get_count(attributes, b"number-%s-spanned" % n) for n in (b"rows", b"columns"))
            scan.merges.append(((row, column), (row + height - 1, column + width - 1)))
        if b'value-type="error"' in attributes:
            scan.errors.append((row, column))
        elif b"table:formula" in attributes and b"office:" not in attributes and attributes.endswith(b"/"):
            scan.uncached_formulas.append((row, column))
        column += _get_count(attributes, b"columns-repeated")
