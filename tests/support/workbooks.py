"""Write small workbooks in each supported format, as bytes."""

import io
import struct
import zipfile

import xlsxwriter
import xlwt

MAIN_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
OFFICE_NAMESPACE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def write_zip(members, compression=zipfile.ZIP_DEFLATED):
    """Return a ZIP archive of `members`, which maps file names to contents."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()


def write_xlsx(rows, merges=(), **options):
    """Return an XLSX file. A cell is a value or a (number, number format) tuple; a merge is an A1 range."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd", **options}) as workbook:
        sheet = workbook.add_worksheet()
        for cell_range in merges:
            sheet.merge_range(cell_range, "")
        for row_index, row in enumerate(rows):
            for column_index, cell in enumerate(row):
                if isinstance(cell, tuple):
                    sheet.write(
                        row_index, column_index, cell[0], workbook.add_format({"num_format": cell[1]})
                    )
                else:
                    sheet.write(row_index, column_index, cell)
    return buffer.getvalue()


def format_relationships(relationship_type, target):
    """Return the XML of a package relationships part with one relationship."""
    return (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        f'<Relationship Id="rId1" Type="{OFFICE_NAMESPACE}/{relationship_type}" Target="{target}"/>'
        "</Relationships>"
    )


def write_raw_xlsx(rows_xml, dimension_xml=""):
    """Return a minimal XLSX file whose sheet contains the given XML."""
    sheets = '<sheets><sheet name="data" sheetId="1" r:id="rId1"/></sheets>'
    namespaces = f'xmlns="{MAIN_NAMESPACE}" xmlns:r="{OFFICE_NAMESPACE}"'
    sheet = f"<worksheet>{dimension_xml}<sheetData>{rows_xml}</sheetData></worksheet>"
    return write_zip(
        {
            "_rels/.rels": format_relationships("officeDocument", "xl/workbook.xml"),
            "xl/_rels/workbook.xml.rels": format_relationships("worksheet", "worksheets/sheet1.xml"),
            "xl/workbook.xml": f"<workbook {namespaces}>{sheets}</workbook>",
            "xl/worksheets/sheet1.xml": sheet,
        }
    )


def format_ods_cell(value, attributes=""):
    """Return the XML of an ODS string or float cell."""
    value_type, value_attribute = ("string", "string-value") if isinstance(value, str) else ("float", "value")
    value_xml = f'office:value-type="{value_type}" office:{value_attribute}="{value}"'
    return f"<table:table-cell {attributes} {value_xml}/>"


def format_ods_row(*cells, repeat_count=1):
    """Return the XML of an ODS row. Each of `cells` is a value or XML."""
    xml = "".join(cell if str(cell).startswith("<") else format_ods_cell(cell) for cell in cells)
    return f'<table:table-row table:number-rows-repeated="{repeat_count}">{xml}</table:table-row>'


def write_ods(*rows_xml):
    """Return a minimal ODS file with the given rows."""
    return write_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": "<office:document-content><office:body><office:spreadsheet>"
            '<table:table table:name="data">'
            f"{''.join(rows_xml)}</table:table></office:spreadsheet></office:body></office:document-content>",
        }
    )


def write_xls(cells, merges=()):
    """Return an XLS file. `cells` maps (row, column) to a value; a merge is (top, bottom, left, right)."""
    workbook, buffer = xlwt.Workbook(), io.BytesIO()
    sheet = workbook.add_sheet("data")
    for (row_index, column_index), value in cells.items():
        sheet.write(row_index, column_index, value)
    for merge in merges:
        sheet.merge(*merge)
    workbook.save(buffer)
    return buffer.getvalue()


def write_xlsb(cells):
    """Return an XLSB file. `cells` maps (row, column) to a number or a short string, in row order."""

    def pack_record(record_type, payload=b""):
        header = [record_type] if record_type < 128 else [record_type & 0x7F | 0x80, record_type >> 7]
        return bytes([*header, len(payload)]) + payload

    def pack_string(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = pack_record(129) + pack_record(148, bytes(16)) + pack_record(145)
    previous_row_index = None
    for (row_index, column_index), value in cells.items():
        record_type, payload = (
            (6, pack_string(value)) if isinstance(value, str) else (5, struct.pack("<d", value))
        )
        if row_index != previous_row_index:
            sheet += pack_record(0, struct.pack("<I13x", row_index))
        previous_row_index = row_index
        sheet += pack_record(record_type, struct.pack("<I4x", column_index) + payload)
    sheet_entry = pack_record(156, struct.pack("<II", 0, 1) + pack_string("rId1") + pack_string("data"))
    return write_zip(
        {
            "_rels/.rels": format_relationships("officeDocument", "xl/workbook.bin"),
            "xl/_rels/workbook.bin.rels": format_relationships("worksheet", "worksheets/sheet1.bin"),
            "xl/workbook.bin": sheet_entry
            + pack_record(144)
            + pack_record(157, bytes(26))
            + pack_record(132),
            "xl/worksheets/sheet1.bin": sheet + pack_record(146) + pack_record(130),
        }
    )
