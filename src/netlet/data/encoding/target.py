"""Infer the task of a target column, and encode it for classification or regression."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netlet.data.encoding.association import SpellingComparison
from netlet.data.encoding.category_normalization import (
    SpellingIndex,
    group_spellings,
    is_categorical,
    make_category_key,
    normalize_label,
    normalize_text,
    report_merged_spellings,
)
from netlet.data.encoding.series import MAX_EXACT_INTEGER
from netlet.data.frame_conversion import get_column_type
from netlet.data.reading import TEXT_NULL_LITERALS, ColumnType, convert_series
from netlet.data.reading.inference.dtypes import MIXED_DTYPE
from netlet.data.reading.inference.numbers import parse_numbers
from netlet.data.reading.inference.unparsed import detect_unparsed_type
from netlet.data.reading.options import DecimalSeparator
from netlet.errors import InputError
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message
from netlet.utils.option_names import format_option

Label = str | int | float | bool

MAX_CLASSES = 2_000
MAX_TARGET_MAGNITUDE = 1e60  # its fourth power, in the uncertainty of a score, must be finite
# An integer target is inferred as classification only within both of these bounds.
MAX_INFERRED_CLASSES, MIN_ROWS_PER_CLASS = 20, 5
LABEL_TYPES: dict[ColumnType, list[set[type]]] = {
    "text": [{str}],
    "boolean": [{bool}],
    "number": [{int}, {float}, set()],
}


def detect_classification(series: pl.Series) -> tuple[bool, str]:
    """Return whether the task for the target `series` is classification, and the reason as a clause."""
    if get_column_type(series.dtype) != "number":
        _reject_numbers_with_placeholders(series)
        _reject_zero_padded_numbers(series)
        reject_numeric_text(
            series,
            "convert them to one unit, "
            f"or pass {format_option('number')} or {format_option('task', 'classification')}",
        )
        return True, "it is not numeric"
    values = convert_series(series, "number").drop_nulls()
    if not (values % 1 == 0).all():
        return False, "it has non-integer values"
    unique_count = values.n_unique()
    max_class_count = max(2, min(MAX_INFERRED_CLASSES, len(values) // MIN_ROWS_PER_CLASS))
    reason = (
        f"it has {unique_count:,} distinct integers; "
        f"classification is inferred for up to {MAX_INFERRED_CLASSES}, "
        f"with at least {MIN_ROWS_PER_CLASS} rows each on average"
    )
    return unique_count <= max_class_count, reason


def _reject_numbers_with_placeholders(series: pl.Series) -> None:
    """Raise `InputError` for a regression target that a placeholder such as `<LOD` turned into text.

    Each of its numbers would otherwise become a class.
    """
    if series.dtype != pl.String or series.drop_nulls().unique().str.contains("[0-9]").sum() < 5:
        return
    texts = series.drop_nulls()
    numbers = max(
        (parse_numbers(texts, separator) for separator in get_args(DecimalSeparator)), key=pl.Series.count
    )
    placeholders = texts.filter(numbers.is_null()).unique(maintain_order=True)
    unique_count = numbers.drop_nulls().n_unique()
    if 0 < 4 * len(placeholders) < unique_count and not detect_classification(numbers)[0]:
        raise InputError(
            f"the target {series.name!r} has {unique_count:,} distinct numbers, but {numbers.null_count():,} "
            f"non-numeric value(s) such as {placeholders[0][:40]!r}; replace them, "
            f"or pass {format_option('number', series.name, quote=True)} to drop "
            f"their rows, or {format_option('task', 'classification')} to make each value a class"
        )


def _reject_zero_padded_numbers(series: pl.Series) -> None:
    """Raise `InputError` for many distinct integers such as `007`, which may be codes or quantities."""
    if series.dtype != pl.String:
        return
    texts = series.drop_nulls().unique(maintain_order=True)
    if len(texts) <= MAX_INFERRED_CLASSES or not texts.str.contains("^[0-9]+$").all():
        return
    if len(padded := texts.filter(texts.str.contains("^0."))):
        raise InputError(
            f"the target {series.name!r} has {len(texts):,} distinct integers, some zero-padded as in "
            f"{padded[0][:40]!r}; pass {format_option('task', 'regression')} if they are quantities, "
            f"or {format_option('task', 'classification')} if they are codes"
        )


def reject_numeric_text(series: pl.Series, advice: str) -> None:
    """Raise `InputError` if `series` is numeric-looking text with too many distinct values for classes."""
    if series.dtype != pl.String:
        return
    texts = series.drop_nulls().unique(maintain_order=True)
    max_class_count = max(
        MAX_INFERRED_CLASSES, min(series.count() // MIN_ROWS_PER_CLASS, 5 * MAX_INFERRED_CLASSES)
    )
    if len(texts) > max_class_count and detect_unparsed_type(texts.head(1000).to_list()) == "number":
        raise InputError(
            f"the target {series.name!r} has {len(texts):,} distinct values that look numeric, such as "
            f"{texts[0][:40]!r}; {advice}"
        )


@dataclass(frozen=True)
class Target:
    """Encoder of the target column. `classes` is empty for regression."""

    name: str
    column_type: ColumnType
    classes: tuple[Label, ...]  # sorted

    @classmethod
    def for_regression(cls, series: pl.Series) -> Self:
        """Create the encoder of the regression target `series`."""
        return cls(series.name, "number", ())

    @classmethod
    def for_classification(
        cls, series: pl.Series, feature_columns: Sequence[pl.Series] = (), *, merge_spellings: bool = False
    ) -> Self:
        """Create the encoder of the classification target `series`.

        With `merge_spellings`, spellings of one class are merged and reported; otherwise all are kept.
        Frequent spellings whose rows differ in `feature_columns` stay distinct, as do categorical values.
        """
        name, column_type = series.name, get_column_type(series.dtype)
        if column_type == "date":
            raise InputError(
                f"the target {name!r} contains dates; convert it to a number, such as a count of days"
            )
        counts = _as_labels(series, column_type).drop_nulls().rename("label").value_counts().sort("label")
        counts = counts.filter(pl.col("label").cast(pl.String) != "")
        if len(counts) > MAX_CLASSES:
            raise InputError(
                f"the target {name!r} has {len(counts):,} classes, but the maximum is {MAX_CLASSES:,}"
            )
        classes = counts["label"].to_list()
        if merge_spellings and column_type == "text" and not is_categorical(series):
            comparison = SpellingComparison(_as_labels(series, column_type), feature_columns)
            classes = _merge_labels(name, dict(counts.iter_rows()), comparison)
        if len(classes) < 2:
            description = f"only one class, {classes[0]!r}" if classes else "no values"
            raise InputError(
                f"the target {name!r} has {description}; classification requires at least 2 classes"
            )
        return cls(name, column_type, tuple(classes))

    @property
    def has_large_integers(self) -> bool:
        """Return whether a class is an integer that float64 cannot represent exactly."""
        return any(type(label) is int and abs(label) > MAX_EXACT_INTEGER for label in self.classes)

    @property
    def parse_type(self) -> ColumnType:
        """Return the type to parse the target column of a file as, so that no label is rounded."""
        return "text" if self.has_large_integers else self.column_type

    def encode(self, series: pl.Series, row_offset: int = 0) -> tuple[NDArray[np.float64], list[Label]]:
        """Return the regression targets or class codes, with NaN if missing, and the class labels.

        Labels unseen in training are appended to the labels. `row_offset` is the index of the first row of
        `series` in the table, for error messages.
        """
        if not self.classes:
            y = convert_series(series, "number").cast(pl.Float64).to_numpy()
            if len(invalid_rows := np.flatnonzero(np.abs(y) > MAX_TARGET_MAGNITUDE)):
                row_number = row_offset + invalid_rows[0] + 1
                raise InputError(
                    f"the target {self.name!r} must be at most {MAX_TARGET_MAGNITUDE:g} in magnitude, "
                    f"got {y[invalid_rows[0]]} in row {row_number}"
                )
            return y, []
        series = _as_labels(series, self.column_type, self.has_large_integers)
        labels = list(self.classes)
        codes = {_make_label_key(label): code for code, label in enumerate(labels)}
        codes |= {label: code for code, label in enumerate(labels)}
        spelling_index = SpellingIndex(
            {label: code for code, label in enumerate(labels) if isinstance(label, str)}
        )
        code_by_label: dict[Label, int] = {}
        for label in series.drop_nulls().unique().sort():
            if isinstance(label, str) and (code := spelling_index.find_closest(label)) is not None:
                code_by_label[label] = code
                continue
            key = label if label in codes else _make_label_key(label)
            if key not in codes and label not in TEXT_NULL_LITERALS:
                codes[key] = len(labels)
                labels.append(label)
            if key in codes:
                code_by_label[label] = codes[key]
            if len(labels) > 2 * MAX_CLASSES:
                raise InputError(f"the target {self.name!r} has thousands of classes unseen in training")
        keys = pl.Series(list(code_by_label), dtype=series.dtype)
        encoded = series.replace_strict(
            keys, list(code_by_label.values()), default=None, return_dtype=pl.Float64
        )
        return encoded.to_numpy(), labels

    def get_state(self) -> dict[str, Any]:
        """Return the encoder as JSON-serializable data, with the keys of the model file format."""
        return {"name": self.name, "kind": self.column_type, "classes": self.classes}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Validate and load the result of `get_state`."""
        name, column_type, classes = state["name"], state["kind"], tuple(state["classes"])
        if not isinstance(name, str) or set(map(type, classes)) not in LABEL_TYPES[column_type]:
            raise ValueError("the state of the target is invalid")
        if len(set(classes)) < len(classes) or len(classes) == 1:
            raise ValueError("the target must have two or more distinct classes")
        return cls(name, column_type, classes)


def _merge_labels(name: str, counts: dict[str, int], comparison: SpellingComparison) -> list[str]:
    """Merge the spellings in `counts`, and return the sorted classes.

    A target stores no aliases, so either all spellings of a category key merge, or none does.
    """
    groups = group_spellings(counts, comparison)
    group_counts = Counter(make_category_key(group[0]) for group in groups)
    merged = [group for group in groups if group_counts[make_category_key(group[0])] == 1]
    report_merged_spellings(name, merged)
    distinct = {normalize_text(text): text for group in groups if group not in merged for text in group[::-1]}
    return sorted(map(normalize_label, [*(group[0] for group in merged), *distinct.values()]))


def _make_label_key(label: Label) -> Label:
    return make_category_key(label) if isinstance(label, str) else label


def _as_labels(series: pl.Series, column_type: ColumnType, parse_integers: bool = False) -> pl.Series:
    """Convert `series` to `column_type`. Integers stay exact, and text is unchanged: `?` may be a class."""
    if column_type == "number" and (series.dtype.is_integer() or series.dtype.is_decimal() or parse_integers):
        if series.dtype.is_integer():
            return series
        digits = (
            convert_series(series, "text")
            if get_column_type(series.dtype) == "text"
            else series.cast(pl.String)
        )
        integers = digits.str.replace(r"[.]0*$", "").cast(pl.Int128, strict=False)
        if integers.count() == digits.count():
            return integers
    if column_type == "text" == get_column_type(series.dtype) and series.dtype != MIXED_DTYPE:
        return series.cast(pl.String)
    return convert_series(series, column_type)


def report_missing_targets(labeled_count: int, row_count: int) -> None:
    """Log the number of rows with a missing target. Raise `InputError` if no row is labeled."""
    if not labeled_count:
        raise InputError("the target is missing in every row")
    if labeled_count < row_count:
        log_message(f"dropped {row_count - labeled_count:,} of {row_count:,} rows with a missing target")


def report_unseen_classes(labels: Sequence[Any]) -> None:
    """Log the class `labels` that were unseen in training, if any."""
    if labels:
        log_message(f"classes unseen in training count as errors: {format_truncated_list(map(repr, labels))}")
