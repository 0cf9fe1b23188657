"""Find the rows that state a sum, a mean or another statistic of a table's other rows.

A row is a summary only if its values match, and an ordinary row would rarely match as closely. A label such
as `Total`, or a blank cell in a column that has no other, lowers the evidence that the values must give.
"""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import product
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import polars as pl

from netlet.data.reading.inference.durations import parse_seconds
from netlet.data.reading.inference.literals import WHITESPACE
from netlet.data.reading.inference.numbers import parse_numbers
from netlet.data.reading.inference.units import split_units
from netlet.data.reading.layout.header_detection import get_blank_mask
from netlet.data.reading.layout.multirow_headers import Row
from netlet.data.reading.layout.sampling import (
    MAX_MAGNITUDE,
    get_sum_tolerance,
    infer_decimal_separator,
    select_outer,
    split_column,
)
from netlet.data.reading.layout.subtotals import find_subtotals
from netlet.data.reading.layout.summary_evidence import ColumnDistributions, Evidence, Floats, Mask
from netlet.data.reading.layout.summary_labels import (
    MAX_LABEL_LENGTH,
    Statistic,
    get_label_words,
    get_labelled_statistic,
)
from netlet.data.reading.layout.summary_screen import (
    MAX_BOTTOM_SUMMARY_ROWS,
    MAX_TOP_SUMMARY_ROWS,
    SUM_RELATIVE_TOLERANCE,
)
from netlet.data.reading.options import DecimalSeparator

_MAX_NUMERIC_COLUMNS = 32
_MAX_OTHER_COLUMNS = 8
_MAX_SUBTOTAL_ROWS = 2**20  # a spreadsheet's limit; the search for subtotals holds entire columns in memory
_CHUNK_ROWS = 2**15


class SummaryRows(NamedTuple):
    indices: list[int]  # in ascending order
    labels: dict[int, str]  # of those rows that have one
    suspect_label: str = ""  # of a last row that is kept, though it is labelled as a total and is an outlier


class _Table(NamedTuple):
    """The cells that the search needs, with a row for each row of the table."""

    numbers: Floats  # NaN where a cell is not a finite number
    cells: Floats  # `numbers`, and then columns that hold NaN for a blank cell and 0 for any other
    label_ids: Floats  # an index into `labels`, or NaN
    labels: list[str]

    def get_label(self, index: int) -> str:
        return "" if np.isnan(label_id := self.label_ids[index]) else self.labels[int(label_id)]


class _RowAssessment(NamedTuple):
    is_proven: bool = False  # the row is a summary by its own evidence
    is_plausible: bool = False  # it is one if a proven summary row is beside it
    error: float = 0.0  # the median error of its matching cells beyond rounding, in standard deviations


def find_summary_rows(
    blocks: Iterable[pl.DataFrame],
    first_rows: Sequence[Row],
    default_separator: DecimalSeparator,
    is_streamed: bool,
) -> SummaryRows:
    """Search `blocks`, which have no empty row. If `is_streamed`, their numbers are kept on disk."""
    separators = {
        index: separator
        for index, cells in enumerate(zip(*first_rows, strict=True))
        if (separator := infer_decimal_separator(cells, default_separator))
    }
    other_indices = select_outer(
        [i for i in range(len(first_rows[0])) if i not in separators], _MAX_OTHER_COLUMNS
    )
    separators = dict(select_outer(list(separators.items()), _MAX_NUMERIC_COLUMNS))
    label_ids: dict[str, int] = {}
    matrices = (_convert_block(cells, separators, other_indices, label_ids) for cells in blocks if len(cells))
    with ExitStack() as stack, np.errstate(all="ignore"):
        width = len(separators) + len(other_indices) + 1
        matrix = np.empty((0, width))
        if is_streamed:
            file = stack.enter_context(TemporaryFile())
            if sum(file.write(block.tobytes()) for block in matrices):
                file.flush()
                matrix = np.asarray(np.memmap(file, np.float64, "r")).reshape(-1, width)
        else:
            matrix = next(matrices, matrix)
        if not separators or len(matrix) < 3:
            return SummaryRows([], {})
        return _search_table(
            _Table(matrix[:, : len(separators)], matrix[:, :-1], matrix[:, -1], list(label_ids))
        )


def _convert_block(
    cells: pl.DataFrame,
    separators: dict[int, DecimalSeparator],
    other_indices: list[int],
    label_ids: dict[str, int],
) -> Floats:
    """Return the columns of `_Table` side by side, and add the block's new labels to `label_ids`."""
    matrix = np.full((len(cells), len(separators) + len(other_indices) + 1), np.nan)
    for position, index in enumerate([*separators, *other_indices]):
        numbers, texts = split_column(column := cells.to_series(index))
        if index not in separators:
            matrix[~get_blank_mask(column).to_numpy(), position] = 0
        else:
            if texts is not None:
                parsed = _parse_numbers(texts, separators[index])
                numbers = parsed if numbers is None else numbers.fill_null(parsed)
                texts = texts.set(parsed.is_not_null(), None)
            if numbers is not None:
                values = numbers.to_numpy()
                matrix[:, position] = np.where(np.abs(values) < MAX_MAGNITUDE, values, np.nan)
        if texts is not None and texts.count():
            short_texts = texts.filter(texts.str.len_chars() <= MAX_LABEL_LENGTH).unique(maintain_order=True)
            has_word = short_texts.str.to_lowercase().str.contains_any(get_label_words())
            if labels := list(filter(get_labelled_statistic, short_texts.filter(has_word))):
                ids = [label_ids.setdefault(label.strip(WHITESPACE), len(label_ids)) for label in labels]
                row_label_ids = texts.replace_strict(
                    labels, ids, default=None, return_dtype=pl.Float64
                ).to_numpy()
                matrix[:, -1] = np.where(np.isnan(matrix[:, -1]), row_label_ids, matrix[:, -1])
    return matrix


def _parse_numbers(texts: pl.Series, separator: DecimalSeparator) -> pl.Series:
    if separator == "point" and (plain := texts.cast(pl.Float64, strict=False)).count() == texts.count():
        return plain
    texts = texts.str.strip_chars(WHITESPACE)
    quantities = split_units(texts)
    numbers = parse_numbers(quantities["number"], separator, quantities.get_column("exponent", default=None))
    numbers = numbers.cast(pl.Float64)
    if texts.str.contains(":", literal=True).any():
        numbers = numbers.fill_null(parse_seconds(texts.str.to_lowercase(), "duration").cast(pl.Float64))
    return numbers


def _search_table(table: _Table) -> SummaryRows:
    row_count = len(table.cells)
    subtotals = []
    if row_count <= _MAX_SUBTOTAL_ROWS:
        labelled_indices = np.flatnonzero(np.isfinite(table.label_ids)).tolist()
        statistics = list(map(get_labelled_statistic, table.labels))
        row_statistics = {i: name for i in labelled_indices if (name := statistics[int(table.label_ids[i])])}
        subtotals = find_subtotals(table.numbers, np.isnan(table.cells), row_statistics)
    is_data = np.ones(row_count, bool)
    is_data[subtotals] = False
    indices = sorted([*subtotals, *_find_edge_rows(table, is_data)])
    labels = {index: label for index in indices if (label := table.get_label(index))}
    last_label = "" if row_count - 1 in indices else table.get_label(-1)
    is_suspect = (
        get_labelled_statistic(last_label) == "sum"
        and row_count > 5
        and bool((np.abs(table.numbers[-1]) > np.nansum(np.abs(table.numbers[:-1]), axis=0) / 2).any())
    )
    return SummaryRows(indices, labels, last_label if is_suspect else "")


def _find_edge_rows(table: _Table, is_data: Mask) -> list[int]:
    """Try each division into top rows, body and bottom rows, and return the summary rows of the best one."""
    row_count = len(is_data)
    edge_size = 4 * MAX_BOTTOM_SUMMARY_ROWS
    outer = [i for i in select_outer(range(row_count), 2 * edge_size) if is_data[i]]
    top, bottom = outer[:MAX_TOP_SUMMARY_ROWS], outer[::-1][:MAX_BOTTOM_SUMMARY_ROWS]
    edge = sorted({*top, *bottom})
    is_core = is_data.copy()
    is_core[edge] = False
    core = _Totals.from_rows(table, is_core)
    distributions = ColumnDistributions(table.numbers, is_core) if is_core.sum() > 100 else None
    best_rank, best_indices = (np.inf, 0), []
    for top_count, bottom_count in product(range(len(top) + 1), range(len(bottom) + 1)):
        sides = [side for side in (top[:top_count][::-1], bottom[:bottom_count][::-1]) if side]  # outward
        if not sides or len(outer) - top_count - bottom_count < 2:
            continue
        body = _Body(table, is_core, core, sorted(set(edge).difference(*sides)), distributions)
        if not all(body.assess_row(side[0]).is_plausible for side in sides):
            continue
        selections = [_select_summary_rows(body, side) for side in sides]
        if all(selections):
            assessments = {
                index: assessment for selection in selections for index, assessment in selection.items()
            }
            rank = (
                min(assessment.error for assessment in assessments.values() if assessment.is_proven),
                -len(assessments),
            )
            if rank < best_rank:
                best_rank, best_indices = rank, list(assessments)
    return best_indices


def _select_summary_rows(body: _Body, side: list[int]) -> dict[int, _RowAssessment]:
    """Return the summary rows among `side`, which is ordered outward from `body`; {} if none is proven."""
    assessments: dict[int, _RowAssessment] = {}
    has_proof = False
    for index in side:
        assessment = body.assess_row(index)
        # Beyond a total, a label suffices: `df.loc["Mean"] = df.mean()` also averages the row of totals.
        if assessment.is_plausible or (has_proof and body.get_statistic(index)):
            assessments[index], has_proof = assessment, has_proof or assessment.is_proven
        elif not has_proof:
            return {}
    return assessments if has_proof else {}


class _Totals(NamedTuple):
    """Statistics of some rows, which add up over disjoint sets of rows."""

    row_count: int
    sums: Floats
    nonzero_counts: Floats
    counts: Floats  # of the filled cells in each column of `_Table.cells`
    maxima: Floats  # of the magnitudes
    label_ids: frozenset[float]

    @classmethod
    def from_rows(cls, table: _Table, is_selected: Mask) -> _Totals:
        zeros = np.zeros(table.numbers.shape[1])
        totals = cls(0, zeros, zeros, np.zeros(table.cells.shape[1]), zeros, frozenset())
        for start in range(0, len(is_selected), _CHUNK_ROWS):
            totals = totals.add_rows(table, start + np.flatnonzero(is_selected[start : start + _CHUNK_ROWS]))
        return totals

    def add_rows(self, table: _Table, indices: Sequence[int] | np.ndarray) -> _Totals:
        cells, label_ids = table.cells[indices], table.label_ids[indices]
        numbers = np.nan_to_num(cells[:, : len(self.sums)])
        return _Totals(
            self.row_count + len(cells),
            self.sums + numbers.sum(axis=0),
            self.nonzero_counts + np.count_nonzero(numbers, axis=0),
            self.counts + np.isfinite(cells).sum(axis=0),
            np.maximum(self.maxima, np.abs(numbers).max(axis=0, initial=0)),
            self.label_ids.union(label_ids[np.isfinite(label_ids)].tolist()),
        )


class _Body:
    """The rows that one division of the table takes as data: the `is_core` rows and `edge_indices`."""

    def __init__(
        self,
        table: _Table,
        is_core: Mask,
        core: _Totals,
        edge_indices: list[int],
        core_distributions: ColumnDistributions | None,
    ) -> None:
        self.table, self.is_core, self.edge_indices = table, is_core, edge_indices
        self.totals, self.core_distributions = core.add_rows(table, edge_indices), core_distributions
        self.counts = self.totals.counts[: len(core.sums)]

    @cached_property
    def is_data(self) -> Mask:
        is_data = self.is_core.copy()
        is_data[self.edge_indices] = True
        return is_data

    @cached_property
    def distributions(self) -> ColumnDistributions:
        return self.core_distributions or ColumnDistributions(self.table.numbers, self.is_data)

    def get_statistic(self, index: int) -> Statistic | None:
        """Return the statistic that the row's label names, unless a row of data has the same label."""
        is_category = self.table.label_ids[index] in self.totals.label_ids
        return None if is_category else get_labelled_statistic(self.table.get_label(index))

    def assess_row(self, index: int) -> _RowAssessment:
        row, statistic = self.table.numbers[index], self.get_statistic(index)
        if not np.isfinite(row).any():
            return _RowAssessment(is_plausible=statistic is not None)
        row_count = self.totals.row_count
        is_irregular = bool((np.isnan(self.table.cells[index]) & (self.totals.counts == row_count)).any())
        prior = 0.05 / (row_count + 1) if is_irregular else 1.0
        if statistic in (None, "sum"):
            assessment = self._assess_sum(row, statistic is not None, prior)
            if assessment.is_proven:
                return assessment
        else:
            assessment = _RowAssessment()
        evidence, error, is_exact = self._match_statistic(
            row, "mean" if statistic in (None, "sum") else statistic
        )
        probability, is_consistent = evidence.probability * prior, evidence.mismatch_count == 0
        is_corroborated = is_consistent and (evidence.informative_count > 1 or is_irregular)
        if statistic == "mean":
            is_proven = probability < (0.1 if is_consistent else 1e-3) or (is_consistent and is_exact)
        elif statistic:
            is_proven = (is_corroborated and probability < 1e-4) or (is_consistent and probability < 1e-8)
        else:
            is_proven = is_corroborated and row_count > 2 and probability < 1e-6
        is_plausible = is_consistent and (probability < 1e-3 or statistic not in (None, "sum"))
        return _RowAssessment(is_proven, is_proven or is_plausible or assessment.is_plausible, error)

    def _assess_sum(self, row: Floats, is_labelled: bool, prior: float) -> _RowAssessment:
        """Assess a row of sums, in which a column of rates may have a mean, and one of keys a count."""
        totals, distributions = self.totals, self.distributions
        errors, units = np.abs(row - totals.sums), distributions.get_units(row)
        rounding = get_sum_tolerance(distributions.units, self.counts) + units / 2
        # A labelled total may be stale, after rows were edited or filtered.
        relative_tolerance = SUM_RELATIVE_TOLERANCE if not is_labelled else 0.05 if prior == 1 else 0.5
        tolerances = relative_tolerance * np.maximum(np.abs(totals.sums), np.abs(row))
        is_sum = errors <= np.where(np.abs(row) > totals.maxima, np.maximum(tolerances, rounding), rounding)
        # Powers of two are each about the sum of their predecessors.
        is_doubling = (self.counts > 3) & (np.abs(2 * totals.maxima - np.abs(row)) <= 1e-6 * totals.maxima)
        is_evidence = is_sum & (totals.nonzero_counts > 1) & ~is_doubling
        if not (is_evidence | (is_sum & is_labelled)).any():
            return _RowAssessment()
        is_mean = np.abs(row - totals.sums / self.counts) <= np.maximum(units, distributions.units) / 2
        is_mismatch = np.isfinite(row) & ~(is_sum | is_mean | (row == self.counts))
        probabilities = np.where(is_evidence, distributions.estimate_probabilities(row, errors), 1.0)
        evidence = distributions.combine_probabilities(probabilities, is_mismatch)
        probability = evidence.probability * prior
        is_exact = errors <= np.minimum(units, distributions.units) / 2
        if not is_labelled:
            is_proven = totals.row_count > 2 and probability < 1e-5
        elif not evidence.mismatch_count and (is_exact | is_mean | np.isnan(row)).all():
            is_proven = (
                probabilities.min() < 0.25 or (is_exact & is_evidence & (np.abs(row) > totals.maxima)).any()
            )
        else:
            is_proven = probability < (1e-2 if (is_exact & (probabilities < 0.05)).any() else 1e-3)
        error = float(np.median(np.where(is_exact, 0, errors / distributions.scales)[is_sum]))
        return _RowAssessment(bool(is_proven), bool(is_proven) or probability < 1e-3, error)

    def _match_statistic(self, row: Floats, statistic: Statistic) -> tuple[Evidence, float, bool]:
        """Return the evidence, `_RowAssessment.error`, and whether a varying column matches exactly."""
        distributions = self.distributions
        errors = np.abs(row - self._compute_statistic(statistic)).min(axis=0)
        units = distributions.get_units(row)
        is_match = errors <= np.maximum(units, distributions.units) / 2 + 1e-6 * np.abs(row)
        probabilities = np.where(is_match, distributions.estimate_probabilities(row, errors), 1.0)
        evidence = distributions.combine_probabilities(probabilities, np.isfinite(row) & ~is_match)
        excess = np.where(errors <= units / 2, 0, errors / distributions.scales)[is_match]
        is_varying = (np.abs(distributions.sample - row) > units).any(axis=0)
        is_exact = bool((is_varying & (row != 0) & (errors <= 1e-9 * np.abs(row))).any())
        return evidence, float(np.median(excess)) if len(excess) else np.inf, is_exact

    def _compute_statistic(self, statistic: Statistic) -> Floats:
        """Return the statistic of each column, with a row for each usual definition."""
        if statistic == "mean":
            return (self.totals.sums / self.counts)[None]
        if statistic == "count":
            return self.counts[None]
        results = []
        for column in self.table.numbers.T:
            values = column[self.is_data & np.isfinite(column)]
            if len(values) < 2:
                results.append([np.nan] * (1 + (statistic == "std")))
            elif statistic == "std":
                results.append([values.std(ddof=0), values.std(ddof=1)])
            else:
                results.append([getattr(np, statistic)(values)])
        return np.array(results).T
