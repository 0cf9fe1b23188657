"""Encode the columns of a table, matched by name, as one float32 matrix."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netlet.data.encoding.categorical import CategoricalEncoder
from netlet.data.encoding.column_filter import get_exclusion_reason
from netlet.data.encoding.numeric import ColumnEncoder, NumericEncoder, load_column_encoder
from netlet.data.encoding.privacy import exceeds_pooled_fraction
from netlet.data.encoding.series import FittedColumn, split_by_type
from netlet.data.encoding.shift import DistributionProfile, MonitoredFeature, ShiftDetector
from netlet.data.fork_proxy import fork_safe
from netlet.data.frame_conversion import get_column_type, get_columns
from netlet.data.reading import ColumnType, TableLocale, convert_series, find_column, match_columns
from netlet.data.reading.column_names import check_column_name
from netlet.errors import DataShiftWarning, DataWarning, InputError
from netlet.utils.containers import is_row
from netlet.utils.formatting import format_truncated_list
from netlet.utils.log import log_message
from netlet.utils.parallel import map_columns

Matrix = NDArray[np.float32]
ColumnFilter = Callable[[pl.Series], str | None]  # returns the reason to drop a column, or None

MAX_COLUMNS = 20_000
# Features, including infinities, are clipped to this so that their squares fit float32.
MAX_FEATURE_MAGNITUDE = 1e15
# A block of rows fits in the CPU cache, but is large enough to amortize the overhead of each call.
BLOCK_ELEMENT_COUNT, MIN_BLOCK_ROW_COUNT = 2**19, 2**11


@dataclass(frozen=True)
class Encoder:
    """Fitted encoder of a table. Numbers are centered and scaled, and categories become codes.

    NaN marks a missing number or an unseen category.
    """

    columns: tuple[ColumnEncoder, ...]
    input_names: tuple[str, ...]  # all training columns, in order; also names the columns of an array
    dropped_columns: dict[str, str]  # the reason for each dropped column, by name
    # The number and date formats of the training file.
    locale: TableLocale = field(default_factory=TableLocale)
    profile: DistributionProfile | None = None  # of the training rows, for detecting shifted input

    @classmethod
    def fit(
        cls,
        table: Iterable[pl.Series],
        use: Collection[str],
        column_filter: ColumnFilter = get_exclusion_reason,
        *,
        target: pl.Series | None = None,
        get_counts: Callable[[str], Mapping[str, int] | None] = lambda name: None,
    ) -> Self:
        """Fit an encoder to the columns of `table`, the training rows.

        use: The names of the columns that bypass `column_filter`.
        column_filter: Returns the reason to drop a column, such as an identifier or free text.
        target: Aligned with the first rows of `table`; see `CategoricalEncoder.fit`.
        get_counts: Returns the row count of each value of a text column, if `table` is only a sample.
        """
        input_columns = list(table)
        names = [series.name for series in input_columns]
        if len(names) > MAX_COLUMNS:
            raise InputError(f"the table has {len(names):,} columns, but the maximum is {MAX_COLUMNS:,}")
        use = {find_column(name, names) for name in use}
        if len(names) == 1 and get_column_type(input_columns[0].dtype) == "number":
            use = names  # a sole column 1, 2, 3, ... is the x of a curve, not a row number

        def fit_column(series: pl.Series) -> ColumnEncoder | str:
            """Return the encoder of `series`, or the reason to drop it."""
            check_column_name(series.name)
            column_type, is_forced = get_column_type(series.dtype), series.name in use
            if not is_forced and (reason := column_filter(series)):
                return reason
            if column_type == "number" or column_type == "date":
                return NumericEncoder.fit(series, column_type) or "constant"
            return CategoricalEncoder.fit(
                series,
                column_type,
                target=target,
                other_columns=input_columns,
                counts=get_counts(series.name),
                is_forced=is_forced,
            )

        results = map_columns(fit_column, input_columns, max(map(len, input_columns), default=0))
        columns = [column for column in results if not isinstance(column, str)]
        dropped_columns = {
            name: result for name, result in zip(names, results, strict=True) if isinstance(result, str)
        }
        reasons = format_truncated_list(f"{name!r} is {reason}" for name, reason in dropped_columns.items())
        if not columns:
            raise InputError(f"no usable feature column: {reasons or 'the table has only the target'}")
        if dropped_columns:
            log_message(f"dropped columns: {reasons}")
        return cls(tuple(columns), tuple(names), dropped_columns)

    @property
    def column_types(self) -> dict[str, ColumnType]:
        """Return the type of each column that prediction requires, by name."""
        return {column.name: column.column_type for column in self.columns}

    @cached_property
    def cardinalities(self) -> list[int]:
        """Return the category count of each feature, or 0 for a numeric feature."""
        return [cardinality for column in self.columns for cardinality in column.cardinalities]

    @cached_property
    def source_columns(self) -> list[str]:
        """Return the name of the source column of each feature."""
        return [column.name for column in self.columns for _ in column.cardinalities]

    def describe_columns(self, missing_counts: Mapping[str, int]) -> dict[str, str]:
        """Describe the encoding of each input column. `missing_counts` covers the columns in use."""
        descriptions = {name: f"dropped: {reason}" for name, reason in self.dropped_columns.items()}
        for column in self.columns:
            descriptions[column.name] = column.column_type
            if column.column_type == "text":
                descriptions[column.name] = column.describe()
            if missing_counts[column.name]:
                descriptions[column.name] += f", {missing_counts[column.name]:,} missing"
        return {name: descriptions[name] for name in self.input_names}

    def fit_profile(self, X: Matrix) -> Self:
        """Return a copy that detects shifted input. `X` holds the encoded training rows, or a sample."""
        features = self._get_monitored_features()
        return replace(self, profile=DistributionProfile.fit(X, features) if features else None)

    def _get_monitored_features(self) -> list[MonitoredFeature]:
        """Return the first feature of each numeric or date column, and categories with a missing code."""
        features, feature_index = [], 0
        for column in self.columns:
            if isinstance(column, NumericEncoder):
                zero = float(np.float32(column.scalers[0](0.0))) if column.column_type == "number" else None
                features.append(MonitoredFeature(column.name, feature_index, zero))
            elif "" in column.categories:
                features.append(
                    MonitoredFeature(column.name, feature_index, None, column.categories.index(""))
                )
            feature_index += len(column.cardinalities)
        return features

    @cached_property
    def shift_detector(self) -> ShiftDetector | None:
        return ShiftDetector(self.profile, self._get_monitored_features()) if self.profile else None

    def encode(self, data: Any, *, check_shift: bool = False) -> Matrix:
        """Return the features, of shape (row_count, feature_count), of any input that `as_frame` accepts.

        With `check_shift`, columns whose distribution differs from the training data are reported.
        """
        X = self._encode_row(data) if is_row(data) else None
        if X is None:
            X = self._encode_frame(data)
        if any(self.cardinalities) and len(X) and np.isnan(X.max()):
            self.report_unseen(self.count_unseen(X), len(X))
        if check_shift and self.shift_detector:
            self.shift_detector.check(X)
        return X

    @cached_property
    def _has_zoned_columns(self) -> bool:
        return any(self.locale.needs_zone_conversion(name, has_zone=False) for name in self.column_types)

    def _encode_row(self, row: Mapping[str, Any]) -> Matrix | None:
        """Encode one row without Polars. Return None unless it has exact names and built-in value types."""
        if self._has_zoned_columns:
            return None
        features: list[float] = []
        for column in self.columns:
            if column.name not in row or (values := column.encode_value(row[column.name])) is None:
                return None
            features += values
        if max(map(abs, features)) < MAX_FEATURE_MAGNITUDE:
            return np.array([features], np.float32)
        return np.array([features]).clip(-MAX_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE).astype(np.float32)

    @fork_safe
    def _encode_frame(self, data: Any) -> Matrix:
        """Match the columns of `data` by name, convert them, and encode them in blocks of rows."""
        input_columns = get_columns(data, self.input_names)
        matched_names = match_columns(self.column_types, input_columns)
        if missing_names := [name for name in self.column_types if name not in matched_names]:
            unused_names = [
                name
                for name in input_columns
                if name not in self.input_names and name not in matched_names.values()
            ]
            similar_names = get_close_matches(missing_names[0], unused_names, n=1)
            hint = f"; did you mean {similar_names[0]!r}?" if similar_names else ""
            raise InputError(
                "the data is missing required columns: "
                f"{format_truncated_list(map(repr, missing_names))}{hint}"
            )
        row_count = len(next(iter(input_columns.values())))

        def convert_column(column: ColumnEncoder) -> pl.Series:
            return self._convert_values(column, input_columns[matched_names[column.name]])

        converted = list(zip(self.columns, map_columns(convert_column, self.columns, row_count), strict=True))
        X = np.empty((row_count, len(self.cardinalities)), np.float32)
        block_row_count = max(BLOCK_ELEMENT_COUNT // X.shape[1], MIN_BLOCK_ROW_COUNT)

        def encode_block(start: int) -> None:
            rows = X[start : start + block_row_count]
            block = np.empty(rows.shape[::-1], np.float32)
            features = (
                x for column, values in converted for x in column.encode(values.slice(start, block_row_count))
            )
            with np.errstate(over="ignore", invalid="ignore"):
                for j, x in enumerate(features):
                    block[j] = x
            block.T.clip(-MAX_FEATURE_MAGNITUDE, MAX_FEATURE_MAGNITUDE, out=rows)

        map_columns(encode_block, range(0, len(X), block_row_count), len(X))
        return X

    def _convert_values(self, column: ColumnEncoder, values: Any) -> pl.Series:
        """Convert each type of value separately, so that a row does not depend on the types in other rows."""
        fitted_column = FittedColumn(
            column.column_type, column.categories if column.column_type == "text" else ()
        )
        first, *remaining = split_by_type(values, column.name, fitted_column)
        merged = self._convert_series(column, first)
        for series in remaining:
            selected = pl.when(series.is_null()).then(merged).otherwise(self._convert_series(column, series))
            merged = pl.select(selected).to_series()
        return merged

    def _convert_series(self, column: ColumnEncoder, series: pl.Series) -> pl.Series:
        if isinstance(column, NumericEncoder) and (
            column.column_type == "date" or get_column_type(series.dtype) == "text"
        ):
            series = convert_series(series, column.column_type, self.locale)
        return column.convert_series(series)

    def count_unseen(self, X: Matrix) -> NDArray[np.int64]:
        """Return, for each feature, the number of rows of `X` with a category unseen in training."""
        counts = np.zeros(len(self.cardinalities), np.int64)
        if any(self.cardinalities) and len(X) and np.isnan(X.max()):
            categorical_indices = np.flatnonzero(self.cardinalities)
            counts[categorical_indices] = np.isnan(X[:, categorical_indices]).sum(axis=0)
        return counts

    def report_unseen(self, counts: NDArray[np.int64], row_count: int) -> None:
        """Log the `counts` from `count_unseen`; for a pooled column, only if far above the expected count.

        Such a pooled column, or a column that is unseen in most rows, gives a `DataShiftWarning`.
        """
        warning_class: type[DataWarning] = DataWarning
        columns = {column.name: column for column in self.columns}
        unseen, pooled = [], []
        for name, count in zip(self.source_columns, counts.tolist(), strict=True):
            if not count or isinstance(column := columns[name], NumericEncoder):
                continue
            description = f"{name!r} in {count:,} of {row_count:,} rows ({count / row_count:.1%}"
            if column.pooled_fraction is None:
                unseen.append(f"{description})")
                warning_class = DataShiftWarning if 2 * count > row_count else warning_class
            elif exceeds_pooled_fraction(count, row_count, column.pooled_fraction):
                pooled.append(f"{description}; expected {column.pooled_fraction:.1%})")
        if unseen:
            log_message(
                f"categories or missing values unseen in training: {format_truncated_list(unseen)}",
                warning_class,
            )
        if pooled:
            log_message(
                "categories or missing values that were rare or unseen in training: "
                f"{format_truncated_list(pooled)}",
                DataShiftWarning,
            )

    def get_state(self) -> dict[str, Any]:
        """Return the encoder as JSON-serializable data, with the keys of the model file format."""
        return {
            "columns": tuple(column.get_state() for column in self.columns),
            "inputs": self.input_names,
            "left_out": dict(self.dropped_columns),
            "profile": None if self.profile is None else asdict(self.profile),
        } | self.locale.get_state()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Validate and load the result of `get_state`."""
        columns = tuple(map(load_column_encoder, state["columns"]))
        input_names, dropped_columns = tuple(state["inputs"]), dict(state["left_out"])
        names = [column.name for column in columns] + list(dropped_columns)
        if not columns or len(set(input_names)) < len(input_names) or sorted(names) != sorted(input_names):
            raise ValueError("the encoded and dropped columns do not match the input names")
        encoder = cls(columns, input_names, dropped_columns, TableLocale.from_state(state))
        if state.get("profile") is None:
            return encoder
        monitored_count = len(encoder._get_monitored_features())
        return replace(encoder, profile=DistributionProfile.from_state(state["profile"], monitored_count))
