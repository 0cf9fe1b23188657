"""Format numbers, lists and scores for the terminal, the report and notebooks."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

INTERRUPTED_MESSAGE = "Training was interrupted, and the model keeps its current weights"
SCORE_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
}


def format_truncated_list(items: Iterable[str], limit: int = 8, max_length: int = 220) -> str:
    """Return the first `limit` items, separated by commas, and the count of the remaining ones.

    Fewer items are listed, but at least one, if they would take over `max_length` characters.
    """
    items = list(items)
    while limit > 1 and len(", ".join(items[:limit])) > max_length:
        limit = min(limit, len(items)) - 1
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def format_fixed(value: float | None) -> str:
    """Format a dimensionless number with three decimals, or None as "-"."""
    return "-" if value is None else f"{value:z.3f}"


def format_significant(value: float | None) -> str:
    """Format a number with at least four significant digits, and no exponent from 1e-4 to 1e12."""
    if value is None:
        return "-"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.4g}"
    return f"{value:,.{max(3 - math.floor(math.log10(abs(value))), 0)}f}"


def format_score(name: str, value: float | None) -> str:
    """Format the `value` of the metric `name`. Only RMSE and MAE have the unit of the target."""
    return format_significant(value) if name in ("rmse", "mae") else format_fixed(value)


def format_score_rows(scores: Mapping[str, Any], sign: str = "±") -> list[list[str]]:
    """Return a table row for each metric: its name, value, margin of error and baseline value."""
    rows = []
    for key, name in SCORE_NAMES.items():
        if key in scores:
            keys = key, f"{key}_margin", f"baseline_{key}"
            value, margin, baseline = (format_score(key, scores[k]) for k in keys)
            rows.append([name, value, f"{sign} {margin}", baseline])
    return rows
