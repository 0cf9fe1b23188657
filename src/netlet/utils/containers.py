"""Column names and column values of the containers that hold a table in Python.

This module imports no dataframe library, so `Network` and the array estimators can use it.
"""

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netlet.errors import InputError
from netlet.utils.array_validation import check_unmasked
from netlet.utils.formatting import format_truncated_list

ColumnNames = list[str] | list[int]
"""Names as strings, or the integers 0, 1, 2, ... for pandas' default labels."""

_SCALAR_TYPES = frozenset({str, int, float, bool, bytes, type(None)})


def is_instance(data: Any, module_name: str, *class_names: str) -> bool:
    """Apply `isinstance` to classes of a module without importing that module."""
    data_type: Any = type(data)
    return _is_subclass(data_type, module_name, class_names)


@lru_cache(maxsize=256)
def _is_subclass(data_type: type, module_name: str, class_names: tuple[str, ...]) -> bool:
    module = sys.modules.get(module_name)
    return module is not None and issubclass(data_type, tuple(getattr(module, name) for name in class_names))


def is_arrow_table(data: Any) -> bool:
    return is_instance(data, "pyarrow", "Table", "RecordBatch")


def normalize_container(data: Any) -> Any:
    """Convert a frame of another library to a pandas, Polars or Arrow frame; return other input unchanged.

    This covers every frame that Narwhals supports (DuckDB, Modin, ...), Dask, and every Arrow stream.
    """
    if (
        isinstance(data, Mapping | list | tuple)
        or is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "polars", "DataFrame", "LazyFrame")
        or is_arrow_table(data)
        or not (hasattr(type(data), "columns") or hasattr(type(data), "schema") or _is_arrow_stream(data))
    ):
        return data
    if is_instance(data, "dask.dataframe", "DataFrame"):  # Narwhals needs a plugin for Dask
        return data.compute()
    import narwhals
    import pyarrow as pa

    frame = narwhals.from_native(data, pass_through=True)
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    if isinstance(frame, narwhals.DataFrame):
        return frame.to_pandas() if frame.implementation.is_pandas_like() else frame.to_arrow()
    return pa.table(data) if _is_arrow_stream(data) else data


def _is_arrow_stream(data: Any) -> bool:
    """Return whether `data` exports Arrow record batches. A single column has a `dtype` or a `type`."""
    return hasattr(data, "__arrow_c_stream__") and not (hasattr(data, "dtype") or hasattr(data, "type"))


def is_row(data: Any) -> bool:
    """Return whether `data` is a mapping with one value for each column, as opposed to a dict of columns."""
    if not isinstance(data, Mapping):
        return False
    first = next(iter(data.values()), None)
    return (
        type(first) in _SCALAR_TYPES
        or isinstance(first, str | bytes | Mapping)
        or not (hasattr(first, "__len__") and getattr(first, "ndim", None) != 0)
    )


def is_record(data: Any) -> bool:
    """Return whether `data` is one row with named fields that is not a mapping."""
    if isinstance(data, tuple):  # `namedtuple` replaces an invalid name with `_0`, `_1`, ...
        return not any(name.startswith("_") for name in getattr(data, "_fields", ["_"]))
    return is_instance(data, "pandas", "Series") or (isinstance(data, np.void) and bool(data.dtype.names))


def is_record_list(data: Any) -> bool:
    """Return whether `data` is a list or tuple of rows with named fields."""
    first = data[0] if isinstance(data, list | tuple) and data else None
    return isinstance(first, Mapping) or is_record(first)


def get_column_names(data: Any) -> ColumnNames | None:
    """Return the column names of a container from `normalize_container`, or None if it has none."""
    labels = _get_labels(data)
    if labels is None:
        return None
    if labels and all(type(label) is int and label == index for index, label in enumerate(labels)):
        return labels
    return [label if type(label) is str else format_label(label) for label in labels]


def _get_labels(data: Any) -> list[Any] | None:
    if isinstance(data, np.ndarray | np.void):
        return list(data.dtype.names) if data.dtype.names else None
    if is_instance(data, "pandas", "DataFrame", "Series"):
        return list(data.keys().tolist())
    if is_instance(data, "polars", "DataFrame"):
        return list(data.columns)
    if is_instance(data, "polars", "LazyFrame"):
        return list(data.collect_schema())
    if is_arrow_table(data):
        return [name for name in data.column_names if not name.startswith("__index_level_")]
    if isinstance(data, Mapping):
        return None if hasattr(data, "nnz") else list(data)  # SciPy's DOK matrix is a dict
    if is_record(data):
        return list(data._fields)
    if is_record_list(data):
        return list(dict.fromkeys(label for row in data for label in _as_mapping(row)))
    return None


def format_label(label: Any) -> str:
    """Return a column label as a string. A multi-level label is formatted as PyArrow formats it."""
    if isinstance(label, tuple):
        return str(tuple(map(format_label, label)))
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def _as_mapping(row: Any) -> Mapping[Any, Any]:
    if isinstance(row, np.void):
        return {name: row[name] for name in row.dtype.names or ()}
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if not hasattr(row, "items"):
        raise InputError(
            f"every row must have named fields if the first row does, got a row of type {type(row).__name__}"
        )
    return row if isinstance(row, Mapping) else dict(row.items())


def get_column_values(data: Any) -> list[Any]:
    """Return the columns of a container, unconverted, in the order of `get_column_names`."""
    if is_instance(data, "polars", "DataFrame", "LazyFrame"):
        return list((data.collect() if hasattr(data, "collect") else data).get_columns())
    if is_instance(data, "pandas", "DataFrame"):
        return [column for _, column in data.items()]
    if is_instance(data, "pandas", "Series"):
        return [[value] for value in data]
    if (labels := _get_labels(data)) is None:
        array = np.asanyarray(stack_rows(data))
        if array.ndim != 2:
            raise InputError(
                f"the data must be 2-dimensional, got the shape {array.shape}. Reshape your data"
            )
        return list((np.asarray(array) if isinstance(array, np.matrix) else array).T)
    if (is_one_row := is_row(data) or is_record(data)) or is_record_list(data):
        rows = list(map(_as_mapping, [data] if is_one_row else data))
        return [[row.get(label) for row in rows] for label in labels]
    return [data[label] for label in labels]


def has_default_names(names: ColumnNames | None) -> bool:
    """Return whether `names` are pandas' default labels, which a frame made from an array has."""
    return bool(names and isinstance(names[0], int))


def should_match_by_name(fitted_names: Sequence[Any] | None, input_names: ColumnNames | None) -> bool:
    """Return whether to match columns by name, as opposed to by position.

    Default labels count as names only against other integer labels that refer to the same columns.
    """
    if fitted_names is None or input_names is None:
        return False
    is_fitted_default, is_input_default = (
        has_default_names(list(fitted_names[:1])),
        has_default_names(input_names),
    )
    if not (is_fitted_default or is_input_default):
        return True
    fitted_set, input_set = set(map(str, fitted_names)), set(map(str, input_names))
    if is_fitted_default:
        return not (is_input_default or fitted_set.isdisjoint(input_set))
    return fitted_set <= input_set


def select_columns(data: Any, fitted_names: ColumnNames | None) -> Any:
    """Return `data` in a form that `np.asarray` converts, with its columns in the order of `fitted_names`."""
    data = normalize_container(data)
    if (input_names := get_column_names(data)) is None:
        return data
    needs_selection = input_names != fitted_names and should_match_by_name(fitted_names, input_names)
    if not needs_selection and (
        is_instance(data, "pandas", "DataFrame") or is_instance(data, "polars", "DataFrame")
    ):
        return data
    columns = get_column_values(data)
    if needs_selection:
        by_name = dict(zip(map(str, input_names), columns, strict=True))
        names = list(map(str, fitted_names or ()))
        if missing := [repr(name) for name in names if name not in by_name]:
            raise InputError(f"the data is missing required columns: {format_truncated_list(missing)}")
        if len(by_name) < len(columns):
            raise InputError("the columns cannot be matched by name, because two have the same name")
        columns = [by_name[name] for name in names]
    return np.column_stack([fill_masked(column) for column in columns])


def check_saved_names(names: Any) -> None:
    """Raise `ValueError` unless `names`, from a model file, is a valid `ColumnNames`."""
    if type(names) is not list or not (set(map(type, names)) == {str} or names == list(range(len(names)))):
        raise ValueError("the column names must be a list of strings, or the integers 0, 1, 2, ...")


def stack_rows(data: Any) -> Any:
    """Convert a list of unnamed rows to an array, keeping each value's type. Return other input as is."""
    if _is_masked_row_list(data):
        return np.ma.array(data)
    return np.array(data, object) if isinstance(data, list | tuple) else data


def _is_masked_row_list(data: Any) -> bool:
    return isinstance(data, list | tuple) and bool(data) and isinstance(data[0], np.ma.MaskedArray)


def fill_masked(values: Any) -> Any:
    """Replace the masked values of a NumPy masked array with NaN; return other input unchanged."""
    values = np.ma.array(values) if _is_masked_row_list(values) else values
    if not isinstance(values, np.ma.MaskedArray) or values.dtype.names:
        return values
    if not np.ma.is_masked(values):
        return np.asarray(values)
    dtype = {"f": values.dtype, "b": float, "i": float, "u": float}.get(values.dtype.kind, object)
    return np.asarray(np.ma.filled(values.astype(dtype), np.nan))


def check_targets(y: Any, sample_weight: Any) -> Any:
    """Return `y`, with a list converted exactly. Raise `InputError` if either argument has masked values."""
    check_unmasked("y", y)
    check_unmasked("sample_weight", sample_weight)
    return make_label_array(y) if isinstance(y, list | tuple) else y


def make_label_array(labels: Any) -> NDArray[Any]:
    """Return `labels` as an array. NumPy alone would round a list such as [1, 2**63] to float64."""
    array = np.asarray(labels)
    is_inferred_float = array.dtype.kind == "f" and isinstance(labels, list | tuple) and array.size
    if is_inferred_float and all(isinstance(label, int | np.integer) for label in labels):
        return np.array([int(label) for label in labels], np.uint64 if array.min() >= 0 else object)
    return array
