"""Read a table from JSON Lines or from a JSON document: records, a pandas orient, or a wrapper of either."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from types import NoneType
from typing import Any, cast

import polars as pl

from netlet.data.reading.column_names import deduplicate_names, find_column, match_columns
from netlet.data.reading.formats.signatures import JSON_ARRAY_LINES
from netlet.data.reading.formats.typed_cells import build_column, find_names, format_cell
from netlet.data.reading.inference.dates import parse_epoch_milliseconds
from netlet.data.reading.limits import MAX_JSON_DEPTH, MAX_SPARSE_CELLS
from netlet.data.reading.raw_table import MAX_COLUMNS, NoTableError, RawTable, ReadContext, check_column_count
from netlet.errors import InputError
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option

KeyPath = tuple[str, ...]

_BLOCK_BYTES = 1 << 18  # JSON Lines are parsed in blocks, since dicts take more memory than columns
_MAX_CELLS_PER_VALUE = 100  # beyond `MAX_SPARSE_CELLS`
_WRAPPER_KEYS = ("data", "records", "rows", "results", "result", "value", "values", "features")
_ITEM_DTYPES: dict[frozenset[type], pl.DataType] = {  # items of any other types are kept as JSON text
    frozenset({str}): pl.String(),
    frozenset({bool}): pl.Boolean(),
    frozenset({int}): pl.Int64(),
    frozenset({float}): pl.Float64(),
    frozenset({int, float}): pl.Float64(),
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[+-][\d:]+)?)?")
_EPOCH_MILLISECONDS = re.compile(r"-?\d{8,10}000")
_DATE_COLUMN = re.compile(r"(?i)(?:^|[\W_])(?:date|datetime)$|_at$|_time$|^timestamp|^modified$")
_NAME_KEYS, _ROW_KEYS = ("columns", "headers", "header", "fields"), ("data", "rows", "records", "values")
_INTEGER = re.compile(r"-?\d+")


def read_json(data: bytes, context: ReadContext) -> RawTable:
    """Read UTF-8 JSON Lines, or one JSON document."""
    if is_json_lines(data):
        return RecordReader(context).read_lines(data)
    if JSON_ARRAY_LINES.match(data):
        return _read_table(list(chain.from_iterable(RecordReader(context).parse_lines(data))), context)
    document = _parse_json(data)
    if isinstance(document, dict) and _is_single_record(document, context):
        return RecordReader(context).read_records([document])
    return _read_table(_select_table(document, context), context)


def is_json_lines(head: bytes) -> bool:
    """Return whether `head` starts with a line that holds a complete object, and another object follows."""
    first_line = re.match(rb"\s*(\{[^\r\n]*+)[\r\n]\s*\{", head)
    return bool(first_line and first_line[1].rstrip().endswith(b"}"))


class RecordReader:
    """Converts JSON objects to columns. The limit on distinct keys applies to all of its calls together."""

    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self.key_order: dict[KeyPath, int] = {}
        self.row_count = self.value_count = self.line_count = 0

    def read_lines(self, data: bytes) -> RawTable:
        return self._build_raw_table(self.parse_lines(data))

    def read_records(self, records: list[Any]) -> RawTable:
        return self._build_raw_table([records])

    def parse_lines(self, data: bytes) -> Iterator[list[Any]]:
        """Yield the value of each line, in blocks."""
        start = 0
        while start < len(data):
            end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
            lines = data[start:end].splitlines()
            try:
                records = _parse_json(b"[%s]" % b",".join(line for line in lines if line.strip()))
            except ValueError:  # parse each line on its own, to report its number
                numbered = enumerate(lines, self.line_count + 1)
                records = [_parse_json(line, number) for number, line in numbered if line.strip()]
            start, self.line_count = end, self.line_count + len(lines)
            yield records

    def _build_raw_table(self, blocks: Iterable[list[Any]]) -> RawTable:
        columns: dict[KeyPath, list[Any]] = {}
        row_count = 0
        for records in blocks:
            if not set(map(type, records)) <= {dict, NoneType}:
                raise InputError("its JSON records are not all objects")
            self.row_count += len(records)
            for path, values in self._flatten([record or {} for record in records], ()):
                column = columns.setdefault(path, [])
                column += repeat(None, row_count - len(column))
                column += values
            row_count += len(records)
        parents = {path[:-1] for path in self.key_order}
        series: list[tuple[str, pl.Series]] = []
        for path in sorted(columns, key=lambda p: [self.key_order[p[: i + 1]] for i in range(len(p))]):
            values = columns.pop(path)
            if path not in parents or values.count(None) < len(values):
                values += repeat(None, row_count - len(values))
                name, typed_column = (
                    ".".join(path),
                    _build_json_column(str(len(series)), values, self.context),
                )
                series.append((name, _restore_dates(name, typed_column, self.context)))
        frame = pl.DataFrame([column for _, column in series], height=row_count)
        return RawTable([name for name, _ in series], frame, is_record_format=True, is_sparse=True)

    def _flatten(self, records: list[dict[str, Any]], prefix: KeyPath) -> Iterator[tuple[KeyPath, list[Any]]]:
        """Yield the values of each key. The values of nested objects are under longer key paths."""
        keys = dict.fromkeys(chain.from_iterable(records))
        self.value_count += sum(map(len, records))
        for key in keys:
            self.key_order.setdefault((*prefix, key), len(self.key_order))
        self._check_key_count()
        for key in keys:
            values = [record.get(key) for record in records]
            if dict in set(map(type, values)):
                nested = [value if type(value) is dict else {} for value in values]
                yield from self._flatten(nested, (*prefix, key))
                values = [None if type(value) is dict else value for value in values]
                if values.count(None) == len(values):
                    continue
            yield (*prefix, key), values

    def _check_key_count(self) -> None:
        key_count = len(self.key_order)
        max_cells = max(MAX_SPARSE_CELLS, _MAX_CELLS_PER_VALUE * self.value_count)
        if key_count > MAX_COLUMNS or key_count * self.row_count > max_cells:
            limit = min(MAX_COLUMNS, max_cells // self.row_count)
            raise InputError(
                f"its first {self.row_count:,} JSON record(s) have {key_count:,} distinct keys, over the "
                f"limit of {limit:,} for such records; store identifiers as values, not as keys"
            )


def _parse_json(data: bytes, line_number: int | None = None) -> Any:
    import jiter

    try:
        return jiter.from_json(data, allow_inf_nan=True, cache_mode="keys")  # Python writes NaN and Infinity
    except ValueError as error:
        if "recursion limit" in str(error):
            raise InputError(f"its JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels") from None
        raise ValueError(str(error).replace("at line 1 ", f"at line {line_number or 1} ")) from None


def _build_json_column(name: str, values: Sequence[Any], context: ReadContext) -> pl.Series:
    """Like `build_column`, but a column with arrays or objects becomes a `pl.List`."""
    value_types = set(map(type, values))
    if not value_types & {list, dict}:
        return build_column(name, values, value_types)
    if context.training_names is None:  # training drops the column
        return pl.Series(name, dtype=pl.List(pl.Null)).extend_constant(None, len(values))
    arrays = [value if value is None or type(value) is list else [value] for value in values]
    item_types = frozenset(map(type, chain.from_iterable(filter(None, arrays)))) - {NoneType}
    if item_dtype := _ITEM_DTYPES.get(item_types):
        return pl.Series(name, arrays, pl.List(item_dtype), strict=False)
    return pl.Series(name, [array and list(map(json.dumps, array)) for array in arrays], pl.List(pl.String))


def _restore_dates(name: str, column: pl.Series, context: ReadContext) -> pl.Series:
    """In training, convert epoch milliseconds under a name that `pandas.read_json` also treats as a date."""
    options = context.options
    if context.training_names is not None or not _DATE_COLUMN.search(name):
        return column
    is_overridden = match_columns((*options.number, *options.text), [name])
    return column if is_overridden or (dates := parse_epoch_milliseconds(column)) is None else dates


def _is_single_record(document: dict[str, Any], context: ReadContext) -> bool:
    """Return whether an object is one row, rather than a table or a wrapper of one."""
    if context.options.json_path or context.options.json_orient:
        return False
    paths = [path for path, _ in _find_tables(document, ())]
    if not paths:
        return True
    # Each file of a table may be one record, with nested objects and arrays of its own.
    has_scalars = not all(isinstance(value, list | dict) for value in document.values())
    if (
        context.has_multiple_files
        and has_scalars
        and not any(not path or path[-1] in _WRAPPER_KEYS for path in paths)
    ):
        return True
    # A record has these names as the key paths of its scalars.
    names = context.training_names or context.first_file_names
    return len(match_columns(names, _find_scalar_paths(document, ""))) > len(names) / 2


def _find_scalar_paths(document: dict[str, Any], prefix: str) -> Iterator[str]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _find_scalar_paths(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            yield prefix + key


def _get_split_table(node: dict[str, Any]) -> tuple[list[Any], list[Any]] | None:
    """Return the column labels and rows if `node` has them in two arrays, as in pandas' `split` orient."""
    labels, rows = (
        next((node[key] for key in keys if key in node), None) for keys in (_NAME_KEYS, _ROW_KEYS)
    )
    is_split = isinstance(labels, list) and isinstance(rows, list) and set(map(type, rows)) <= {list}
    return cast(tuple[list[Any], list[Any]], (labels, rows)) if is_split else None


def _find_tables(node: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """Yield each outermost node that has the shape of a table."""
    if isinstance(node, list):
        if set(map(type, node)) - {NoneType} in ({dict}, {list}) or (not node and path[-1:] == ("data",)):
            yield path, node
    elif isinstance(node, dict) and node:
        if _get_split_table(node):
            yield path, node
        elif isinstance(node.get("schema"), dict) and isinstance(node.get("data"), list):
            yield path, node  # pandas' `table` orient
        elif _has_columns(node) and (not path or path[-1] in _WRAPPER_KEYS):
            yield path, node
        else:
            for key, child in node.items():
                if isinstance(child, list | dict):
                    yield from _find_tables(child, (*path, key))


def _has_columns(node: dict[str, Any]) -> bool:
    """Return whether the values of `node` are arrays of one length, or objects that share their keys."""
    children = list(node.values())
    if (child_types := set(map(type, children))) not in ({list}, {dict}):
        return False
    if not any(set(map(type, c.values() if type(c) is dict else c)) - {list, dict} for c in children):
        return False  # no child holds a scalar
    if child_types == {list}:
        return len(set(map(len, children))) == 1
    if _is_index(node):
        return True
    if len(children) == 1:
        return _is_index(children[0])
    return all(child.keys() == children[0].keys() for child in children)


def _select_table(document: Any, context: ReadContext) -> Any:
    """Return the node that `--json-path` names, or else the only table in `document`."""
    if context.options.json_path:
        for key in context.options.json_path.split("."):
            keys = document if isinstance(document, dict) else ()
            document = document[find_column(key, keys, "JSON key")]
        return document
    if isinstance(document, list) or not (tables := dict(_find_tables(document, ()))):
        return document
    paths = [path for path in tables if path[-1:] == ("data",)] or list(tables)
    if len(paths) > 1:
        listed = format_truncated_list((repr(".".join(path)[:40]) for path in paths), 3)
        raise InputError(
            f"its JSON has {len(paths):,} tables ({listed}); pass {format_option('json_path')} to choose one"
        )
    if paths[0]:
        log_message(
            f"read the table under the JSON key {'.'.join(paths[0])[:80]!r}; see {format_option('json_path')}"
        )
    return tables[paths[0]]


def _read_table(node: Any, context: ReadContext) -> RawTable:
    """Read a JSON node that is an array of records or rows, or an object in a pandas orient."""
    reader = RecordReader(context)
    if not node and isinstance(node, list | dict):
        raise NoTableError("it contains no table")
    if isinstance(node, list):
        if not isinstance(node[0], list):
            return reader.read_records(node)
        _check_rows(node, len(node[0]))
        names, data_start = find_names(node, context)
        return RawTable(names, _transpose_rows(node[data_start:], len(node[0]), context))
    if not isinstance(node, dict):
        raise InputError(f"{format_option('json_path')} names a single value, not a table")
    if split_table := _get_split_table(node):
        names, rows = list(map(_format_column_label, split_table[0])), split_table[1]
        _check_rows(rows, len(names))
        columns = list(
            map(_restore_dates, names, _transpose_rows(rows, len(names), context), repeat(context))
        )
        return _add_date_index(
            RawTable(names, pl.DataFrame(columns), is_record_format=True), node.get("index")
        )
    if isinstance(node.get("schema"), dict) and isinstance(node.get("data"), list):
        if node["schema"].get("primaryKey") != ["index"] or set(map(type, node["data"])) != {dict}:
            return reader.read_records(node["data"])
        index = [record.pop("index", None) for record in node["data"]]
        return _add_date_index(reader.read_records(node["data"]), index)
    child_types = set(map(type, node.values()))
    if child_types == {list} and len(set(map(len, node.values()))) == 1:
        check_column_count(len(node))
        columns = [_build_json_column(str(i), values, context) for i, values in enumerate(node.values())]
        return RawTable(list(node), pl.DataFrame(columns), is_record_format=True)
    if child_types != {dict}:
        raise InputError("its JSON is not a table of records, rows or columns")
    if (context.options.json_orient or _infer_orient(node, context)) == "index":
        return _add_date_index(reader.read_records(list(node.values())), list(node))
    records: dict[str, dict[str, Any]] = {label: {} for label in chain.from_iterable(node.values())}
    for name, column in node.items():
        for label, value in column.items():
            records[label][name] = value
    return _add_date_index(reader.read_records(list(records.values())), list(records))


def _format_column_label(label: Any) -> str:
    """Join the levels of a pandas MultiIndex label with dots. An object describes the column."""
    if isinstance(label, dict):
        label = next((label[key] for key in ("name", "id", "title", "label") if key in label), None)
    return ".".join(format_cell(level) or "" for level in (label if isinstance(label, list) else [label]))


def _check_rows(rows: list[Any], width: int) -> None:
    check_column_count(width)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != width:
            raise InputError(f"row {number:,} of its JSON is not an array of {width:,} values")


def _transpose_rows(rows: list[Any], width: int, context: ReadContext) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else repeat((), width)
    return pl.DataFrame([_build_json_column(str(i), values, context) for i, values in enumerate(columns)])


def _is_index(keys: Iterable[str]) -> bool:
    """Return whether `keys` look like pandas row labels: all integers, or all ISO dates."""
    return all(map(_INTEGER.fullmatch, keys)) or all(map(_ISO_DATE.fullmatch, keys))


def _infer_orient(node: dict[str, dict[str, Any]], context: ReadContext) -> str:
    """Decide whether the outer keys of an object of objects are column names or row labels."""
    inner_keys = dict.fromkeys(chain.from_iterable(node.values()))
    if names := context.training_names or context.first_file_names:
        outer_matches, inner_matches = (len(match_columns(names, keys)) for keys in (node, inner_keys))
        if outer_matches != inner_matches:
            return "columns" if outer_matches > inner_matches else "index"
    if _is_index(inner_keys) != _is_index(node):
        return "index" if _is_index(node) else "columns"
    # A column holds values of one type, and a row often does not.
    entries = {
        (outer, inner, isinstance(value, str))
        for outer, child in node.items()
        for inner, value in child.items()
        if value is not None
    }
    outer_uniform, inner_uniform = (
        len({(entry[axis], entry[2]) for entry in entries}) == len({entry[axis] for entry in entries})
        for axis in (0, 1)
    )
    if outer_uniform != inner_uniform:
        return "columns" if outer_uniform else "index"
    raise InputError(
        f"its outer JSON keys, such as {next(iter(node))[:40]!r}, could be column names "
        f"({format_option('json_orient', 'columns')}) or row labels "
        f"({format_option('json_orient', 'index')}); pass one"
    )


def _add_date_index(raw_table: RawTable, labels: Any) -> RawTable:
    """Append pandas row labels as the column `index`, if they are ISO dates or epoch milliseconds."""
    if not isinstance(labels, list) or len(labels) != raw_table.frame.height or not labels:
        return raw_table
    if all(_EPOCH_MILLISECONDS.fullmatch(str(label)) for label in labels):
        index = pl.Series(list(map(int, labels))).cast(pl.Datetime("ms"))
    elif all(_ISO_DATE.fullmatch(str(label)) for label in labels):
        index = pl.Series(labels)
    else:
        return raw_table
    names = deduplicate_names([*(raw_table.names or ()), "index"])
    return replace(
        raw_table,
        names=[*(raw_table.names or ()), names[-1]],
        frame=raw_table.frame.with_columns(index=index),
    )
