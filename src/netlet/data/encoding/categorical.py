"""Encode a text or boolean column as category codes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from netlet.data.encoding.association import SpellingComparison, predicts_target
from netlet.data.encoding.category_normalization import (
    SpellingIndex,
    collapse_whitespace,
    group_spellings,
    is_categorical,
    list_equivalent_spellings,
    make_category_key,
    normalize_label,
    normalize_text,
    report_merged_spellings,
)
from netlet.data.encoding.hashing import HashedCategories
from netlet.data.encoding.privacy import (
    MIN_COMMON_COUNT,
    MIN_PRIVATE_VALUES,
    find_private_values,
    is_personal_data,
)
from netlet.data.reading import TEXT_NULL_LITERALS, convert_series
from netlet.data.reading.inference.literals import BOOLEAN_BY_LITERAL, UNAMBIGUOUS_NULL_LITERALS
from netlet.data.unique import find_unique_values
from netlet.errors import InputError
from netlet.utils.log import log_message

MAX_CATEGORIES = 100_000
MISSING_LABEL, RARE_LABEL = "(blank)", "(rare)"
_STATE_KEYS = frozenset(
    {"name", "kind", "categories", "aliases", "pooled_fraction", "hashed", "match_similar"}
)


@dataclass(frozen=True)
class CategoricalEncoder:
    """Encoder of a categorical column as one feature: the category code, or NaN for an unseen value.

    A code is an index into `categories`. Rare values are not stored: they are either pooled with the unseen
    values as NaN, or take the codes of `hashed`, which follow those of `categories`.
    """

    name: str
    column_type: Literal["text", "boolean"]
    categories: tuple[str, ...]  # "" is the missing value; a boolean column has "false" and "true"
    aliases: dict[str, int] = field(default_factory=dict)  # the code of each merged spelling
    pooled_fraction: float | None = None  # the expected fraction of NaN in new rows, if values are pooled
    hashed: HashedCategories | None = None
    match_similar: bool = True  # False if a rare value would match a stored one by case or by numeric value

    @classmethod
    def fit(
        cls,
        series: pl.Series,
        column_type: Literal["text", "boolean"],
        *,
        target: pl.Series | None = None,
        other_columns: Sequence[pl.Series] = (),
        counts: Mapping[str, int] | None = None,
        is_forced: bool = False,
    ) -> Self | str:
        """Fit the encoder to `series`. Return it, or the reason to drop the column.

        target: Used to test whether frequent spellings are distinct, and whether rare values are predictive.
        other_columns: Used to compare spellings if `target` is None.
        counts: The row count of each value, if `series` is only a sample.
        is_forced: Whether `use` names the column. Its rare values are then always hashed, not pooled.
        """
        values = _convert_to_type(series, column_type)
        unique_values = find_unique_values(values).cast(pl.String)
        if len(unique_values) > MAX_CATEGORIES:
            raise create_cardinality_error(series.name, f"{len(unique_values):,}")
        has_categorical_dtype = is_categorical(series)
        texts = [
            text
            for text in unique_values.drop_nulls().to_list()
            if text and (has_categorical_dtype or collapse_whitespace(text) not in UNAMBIGUOUS_NULL_LITERALS)
        ]
        if len(texts) < MIN_PRIVATE_VALUES and len(set(map(make_category_key, texts))) == len(texts):
            counts = dict.fromkeys(texts, MIN_COMMON_COUNT)  # counting is slow and has no effect here
        else:
            all_counts = counts or dict(values.rename("value").value_counts().iter_rows())
            counts = {text: all_counts[text] for text in texts}
        if has_categorical_dtype:
            texts.sort(key=lambda text: (make_category_key(text), -counts[text], text))
            groups = [[text] for text in texts]
        else:
            comparison = SpellingComparison(series, other_columns if target is None else [target])
            groups = group_spellings(counts, comparison)

        group_sizes = np.array([sum(counts[text] for text in group) for group in groups], np.int64)
        is_private = find_private_values(group_sizes)
        public_groups = [groups[i] for i in np.flatnonzero(~is_private)]
        private_groups = [groups[i] for i in np.flatnonzero(is_private)]
        report_merged_spellings(series.name, public_groups)
        labels = [group[0] if has_categorical_dtype else normalize_label(group[0]) for group in public_groups]
        aliases = {
            alias: code
            for code, group in enumerate([] if has_categorical_dtype else public_groups)
            for alias in sorted(set(map(normalize_label, group)) - {labels[code]})
        }
        if not has_categorical_dtype:  # a value of only unusual whitespace, such as a thin space, is missing
            aliases |= {normalize_label(text): len(labels) for text in sorted(texts) if text.isspace()}
        has_missing = sum(map(len, groups)) < len(unique_values)
        column = cls(series.name, column_type, (*labels, *[""] * has_missing), aliases)
        if private_groups and (
            is_forced
            or (
                target is not None
                and not is_personal_data(
                    [group[0] for group in private_groups], group_sizes[is_private].sum() / group_sizes.sum()
                )
                and predicts_target(values, private_groups, target)
            )
        ):
            column = column._hash_rare_values(private_groups)
        elif private_groups:
            # Leave-one-out estimate: a value in `MIN_COMMON_COUNT` rows is rare if one row is held out.
            fraction = int(group_sizes[group_sizes <= MIN_COMMON_COUNT].sum()) / max(
                int(group_sizes.sum()), len(values)
            )
            column = replace(column, pooled_fraction=fraction)
        if any(
            column._spelling_index.find_similar(text) is not None
            for group in private_groups
            for text in group
        ):
            column = replace(column, match_similar=False)
        if column._is_informative:
            return column
        return (
            f"made up of values with fewer than {MIN_COMMON_COUNT} rows each"
            if private_groups
            else "constant"
        )

    def _hash_rare_values(self, groups: list[list[str]]) -> Self:
        """Return a copy that assigns a hashed code to each of `groups`, the spellings of one rare value."""
        spellings = {
            variant: index
            for index, group in enumerate(groups)
            for text in group
            for variant in list_equivalent_spellings(text)
        }
        log_message(
            f"column {self.name!r}: {len(groups):,} rare values are stored as hashes; "
            "the model file does not list them, but can be used to check a guessed value"
        )
        return replace(self, hashed=HashedCategories.fit(spellings))

    @property
    def cardinalities(self) -> list[int]:
        """Return the cardinality of the feature, as a list of one item.

        Networks require at least 2, so one code is unused if there is one category and pooled values.
        """
        return [max(len(self.categories) + (self.hashed.category_count if self.hashed else 0), 2)]

    @property
    def _is_informative(self) -> bool:
        return len(self.categories) + (self.pooled_fraction is not None) > 1 or self.hashed is not None

    @property
    def has_private_values(self) -> bool:
        return self.hashed is not None or self.pooled_fraction is not None

    def get_label(self, code: int) -> str:
        """Return the display label of `code`, which never reveals a rare value."""
        return (self.categories[code] or MISSING_LABEL) if code < len(self.categories) else RARE_LABEL

    def describe(self) -> str:
        """Return a short description of the encoding, for the column summary."""
        description = f"category, {sum(map(bool, self.categories)):,} values"
        if self.hashed:
            return f"{description}, and {self.hashed.category_count:,} rare values hashed"
        return description if self.pooled_fraction is None else f"{description}, and rare values pooled"

    @cached_property
    def spellings(self) -> dict[str, int]:
        """Return the code of each stored spelling."""
        return {category: code for code, category in enumerate(self.categories)} | self.aliases

    @cached_property
    def _spelling_index(self) -> SpellingIndex:
        return SpellingIndex(self.spellings)

    @cached_property
    def _missing_code(self) -> float:
        """Return the code of a missing value, or NaN if the training data had none.

        The reader parses a marker such as `?` as missing, even if it was a category in training.
        """
        codes = (self.spellings[marker] for marker in UNAMBIGUOUS_NULL_LITERALS if marker in self.spellings)
        return float(next(codes, math.nan))

    def find_code(self, text: str) -> float:
        """Return the code of `text`, or NaN. `NA` is a missing value unless it was a training category."""
        if (code := self._spelling_index.find_equivalent(text)) is not None:
            return float(code)
        if not (collapsed := collapse_whitespace(text)).strip() or collapsed in TEXT_NULL_LITERALS:
            return self._missing_code
        if self.match_similar and (code := self._spelling_index.find_similar(text)) is not None:
            return float(code)
        if self.hashed and (code := self.hashed.find_code(normalize_text(text))) is not None:
            return float(len(self.categories) + code)
        return math.nan

    def convert_series(self, series: pl.Series) -> pl.Series:
        """Convert `series` to category codes. `encode` accepts any slice of the result."""
        values = _convert_to_type(series, self.column_type)
        if self.column_type == "boolean":
            boolean_codes = pl.Series(
                [self.find_code(text) for text in ("false", "true", "")], dtype=pl.Float32
            )
            return boolean_codes.gather(values.cast(pl.UInt32).fill_null(2))
        codes = values.cast(pl.Enum(self.categories), strict=False).to_physical()
        if not codes.has_nulls():
            return codes
        # Only missing values, aliases, and rare or unseen categories are looked up in Python, once each.
        unmatched_rows = codes.is_null().arg_true()
        unmatched_values = values[unmatched_rows].fill_null("")
        texts = unmatched_values.unique()
        if not self.hashed:
            texts = self._spelling_index.remove_unknown_identifiers(texts)
        text_codes = pl.Series(list(map(self.find_code, texts.to_list())), dtype=pl.Float32)
        if texts.is_empty():
            return codes.cast(pl.Float32).fill_null(math.nan)
        unmatched_codes = unmatched_values.replace_strict(texts, text_codes, default=math.nan)
        return codes.cast(pl.Float32).scatter(unmatched_rows, unmatched_codes)

    def encode(self, codes: pl.Series) -> list[NDArray[Any]]:
        """Return the float32 feature for the `codes` from `convert_series`, as a list of one array."""
        return [codes.to_numpy().astype(np.float32)]

    def encode_value(self, value: Any) -> list[float] | None:
        """Encode one Python value without Polars. Return None if it needs `convert_series`."""
        if self.column_type == "boolean" and type(value) in (str, int):  # such as "yes" or 1
            value = BOOLEAN_BY_LITERAL.get(str(value).lower(), value)
        if self.column_type == "boolean" and isinstance(value, bool | np.bool_):
            return [self.find_code("true" if value else "false")]
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return [self._missing_code]
        if self.column_type == "text" and isinstance(value, str):
            return [self.find_code(value)]
        if (
            self.column_type == "text"
            and type(value) in (int, float)
            and abs(value) < 2**53
            and not value % 1
        ):
            return [self.find_code(str(int(value)))]
        return None

    def get_state(self) -> dict[str, Any]:
        """Return the encoder as JSON-serializable data, with the keys of the model file format."""
        return {
            "name": self.name,
            "kind": self.column_type,
            "categories": self.categories,
            "aliases": dict(self.aliases),
            "pooled_fraction": self.pooled_fraction,
            "hashed": None if self.hashed is None else asdict(self.hashed),
            "match_similar": self.match_similar,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Validate and load the result of `get_state`. Format 1 has only the first three keys."""
        hashed = None if state.get("hashed") is None else HashedCategories.from_state(state["hashed"])
        column = cls(
            state["name"],
            state["kind"],
            tuple(state["categories"]),
            state.get("aliases", {}),
            state.get("pooled_fraction"),
            hashed,
            state.get("match_similar", True),
        )
        fraction, category_count = column.pooled_fraction, len(column.categories)
        if not (
            state.keys() <= _STATE_KEYS
            and isinstance(state["categories"], list | tuple)
            and isinstance(column.aliases, dict)
            and all(isinstance(text, str) for text in (column.name, *column.categories, *column.aliases))
            and len(column.spellings) == category_count + len(column.aliases)
            and all(type(code) is int and 0 <= code < category_count for code in column.aliases.values())
            and (fraction is None or (hashed is None and type(fraction) is float and 0 < fraction <= 1))
            and isinstance(column.match_similar, bool)
            and column._is_informative
        ):
            raise ValueError("the state of a categorical column is invalid")
        return column


def create_cardinality_error(name: str, count_text: str) -> InputError:
    """Return the error for a column with more than `MAX_CATEGORIES` categories."""
    return InputError(
        f"column {name!r} has {count_text} categories, but the maximum is {MAX_CATEGORIES:,}: "
        "drop the column, or merge its rare values"
    )


def _convert_to_type(series: pl.Series, column_type: Literal["text", "boolean"]) -> pl.Series:
    """Convert `series` to `column_type`. Text is not normalized, and a String series is not copied."""
    is_text = series.dtype == pl.String or is_categorical(series)
    return (
        series.cast(pl.String) if column_type == "text" and is_text else convert_series(series, column_type)
    )
