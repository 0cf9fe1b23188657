"""Format and log the messages that locate outliers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netlet.errors import OutlierWarning
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option

_MAX_LISTED_ROW_COUNT = 6


def format_rows(indices: NDArray[Any]) -> str:
    """Format 0-based row `indices` as 1-based row numbers: "row 18" or "rows 3, 18"."""
    row_numbers = format_truncated_list(map(str, np.unique(indices) + 1), _MAX_LISTED_ROW_COUNT)
    return f"row{'s' * (len(indices) > 1)} {row_numbers}"


def report_excluded_targets(name: str, values: NDArray[Any], indices: NDArray[Any]) -> None:
    """Warn that the rows `indices` are excluded for their extreme `values` of the target `name`."""
    listed = format_truncated_list((f"{value:.10g}" for value in np.unique(values)), 3)
    log_message(
        f"excluded {format_rows(indices)} from training and the held-out score: the target {name!r} is "
        f"extreme there ({listed}). If the values are valid, pass {format_option('keep_outliers', True)}",
        OutlierWarning,
    )


def report_replaced_values(names: Sequence[str], row_indices: NDArray[Any]) -> None:
    """Warn that outliers in the columns `names`, at the 0-based `row_indices`, are replaced."""
    columns = format_truncated_list(map(repr, dict.fromkeys(names)), 3)
    log_message(
        f"extreme values of {columns} in {format_rows(np.unique(row_indices))} are replaced by typical "
        "values for training",
        OutlierWarning,
    )


def describe_array_values(name: str, array: Any, indices: NDArray[np.intp]) -> str:
    """Describe the values at `indices`, from `argwhere`: "X has an extreme value (X[17, 2] = 999999)"."""
    items = [f"{name}{index} = {array[*index]:.10g}" for index in indices[:3].tolist()]
    if len(indices) == 1:
        return f"{name} has an extreme value ({items[0]})"
    return f"{name} has {len(indices):,} extreme values ({', '.join(items)}{', ...' * (len(indices) > 3)})"
