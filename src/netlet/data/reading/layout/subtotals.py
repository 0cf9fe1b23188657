"""Find the rows that state the sum of the group of rows above or below them."""

import math
from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np

from netlet.data.reading.layout.sampling import get_sum_tolerance
from netlet.data.reading.layout.summary_evidence import ColumnDistributions, Floats, Mask
from netlet.data.reading.layout.summary_labels import Statistic
from netlet.data.reading.layout.summary_screen import MAX_BOTTOM_SUMMARY_ROWS

# The greatest probability of a coincidence that is accepted for all the subtotals together.
_MAX_PROBABILITY_LABELLED = 1e-2
_MAX_PROBABILITY_BLANK = 1e-6
_MAX_PROBABILITY_UNMARKED = 1e-9
_WEAK_MATCH_FACTOR = 10
_MAX_BOUNDARIES = 256  # the groups that a subtotal of a higher level can span
_MAX_LEVELS = 6
_MAX_INITIAL_FAILURES = 8
_MAX_SCORED_ROWS = 32
_MAX_SEARCHED_COLUMNS = 4
_MAX_UNMARKED_GROUP_ROWS = 2**14


def find_subtotals(values: Floats, is_blank: Mask, statistics: Mapping[int, Statistic]) -> list[int]:
    """Return the indices of the subtotal rows in `values`, which has NaN where a cell is not a number.

    `is_blank` marks the empty cells of any column. `statistics` has the statistic that each label names.
    """
    row_count = len(values)
    distributions = ColumnDistributions(values, np.ones(row_count, bool))
    mirrored_statistics = {row_count - 1 - index: statistic for index, statistic in statistics.items()}
    below = _find_subtotals_below(values, is_blank, statistics, distributions.units)
    above = _find_subtotals_below(values[::-1], is_blank[::-1], mirrored_statistics, distributions.units)
    return below if len(below) >= len(above) else sorted(row_count - 1 - index for index in above)


def _find_subtotals_below(
    values: Floats, is_blank: Mask, statistics: Mapping[int, Statistic], units: Floats
) -> list[int]:
    """Find subtotals below their groups, marked by a label, by a blank cell in one column, or not at all."""
    has_number = np.isfinite(values).any(axis=1)
    labelled = sorted(
        i for i, statistic in statistics.items() if statistic in ("sum", "mean") and has_number[i]
    )
    has_only_sums = all(statistics[index] == "sum" for index in labelled)

    def generate_candidates() -> Iterator[tuple[list[int], float]]:
        yield labelled, _MAX_PROBABILITY_LABELLED if has_only_sums else _MAX_PROBABILITY_BLANK
        for marked in dict.fromkeys(
            tuple(np.flatnonzero(column & has_number).tolist()) for column in is_blank.T
        ):
            yield list(marked), _MAX_PROBABILITY_BLANK
        by_precision = np.argsort(units / (np.abs(np.nan_to_num(values[:1000])).mean(axis=0) + units))
        for columns in [by_precision, *by_precision[:_MAX_SEARCHED_COLUMNS, None]]:
            for start in (0, 1):  # after a grand total
                yield _follow_group_sums(values, columns.tolist(), units, start), _MAX_PROBABILITY_UNMARKED

    for candidates, max_probability in generate_candidates():
        run_count = 1 + int((np.diff(candidates) > 1).sum())  # only nested subtotals are adjacent
        if 2 <= len(candidates) <= min(0.6 * len(values), _MAX_LEVELS * run_count) and (
            subtotals := _verify_subtotals(values, candidates, statistics, max_probability)
        ):
            return subtotals
    return []


def _follow_group_sums(values: Floats, columns: list[int], units: Floats, start: int) -> list[int]:
    """Return the rows that divide the entire table into groups and their sums in `columns`, or []."""
    indices: list[int] = []
    first_start, window_size, has_long_group = start, 64, False
    while start < len(values):
        window = values[start : start + window_size, columns]
        sums = np.cumsum(filled := np.nan_to_num(window), axis=0) - filled
        tolerances = get_sum_tolerance(units[columns], np.arange(len(window))[:, None])
        is_sum = np.abs(window - sums) <= np.where(units[columns] < 1, tolerances, 0)
        is_subtotal = (is_sum | np.isnan(window)).all(axis=1) & (is_sum & (filled != 0)).any(axis=1)
        if is_subtotal[2:].any():
            group_size = 2 + int(is_subtotal[2:].argmax())
            indices.append(start + group_size)
            window_size = max(window_size // 2, 64)
            start, has_long_group = start + group_size + 1, has_long_group or group_size > 2
        elif start + window_size < len(values) and window_size < _MAX_UNMARKED_GROUP_ROWS:
            window_size *= 4
        else:
            break
    # Groups of two rows alone also describe a recurrence such as Fibonacci's.
    is_complete = len(values) - start <= min(MAX_BOTTOM_SUMMARY_ROWS, len(values) // 4)
    return [0] * first_start + indices if is_complete and has_long_group else []


def _verify_subtotals(
    values: Floats, candidates: list[int], statistics: Mapping[int, Statistic], max_probability: float
) -> list[int]:
    """Return the `candidates` that state a sum of the rows since an earlier one, if nearly all of them do."""
    is_data = np.ones(len(values), bool)
    is_data[candidates] = False
    distributions = ColumnDistributions(values, is_data)
    running = np.zeros((2, values.shape[1]))  # the sum and the count of each column's values so far
    boundaries = deque([running.copy()], _MAX_BOUNDARIES)  # `running` at each candidate, the latest first
    subtotals: list[int] = []
    seen_cells: set[tuple[int, float]] = set()
    log_probability, group_count, innermost_count, start = 0.0, 0, 0, 0
    for position, index in enumerate(candidates):
        if position >= _MAX_INITIAL_FAILURES and 2 * len(subtotals) < position:
            return []
        if group_count >= _MAX_SCORED_ROWS and log_probability >= math.log(max_probability):
            return []
        group, row, start = values[start:index], values[index], index + 1
        is_number = np.isfinite(group)
        running += group.sum(axis=0, where=is_number), is_number.sum(axis=0)
        sums, counts = (running - np.array([*boundaries, np.zeros_like(running)])).swapaxes(0, 1)
        units = distributions.get_units(row)
        sum_errors, mean_errors = np.abs(row - sums), np.abs(row - sums / np.maximum(counts, 1))
        is_sum = (counts > 0) & (sum_errors <= get_sum_tolerance(distributions.units, counts) + units / 2)
        is_mean = (counts > 0) & (mean_errors <= np.maximum(units, distributions.units) / 2)
        is_match, errors = (is_mean, mean_errors) if statistics.get(index) == "mean" else (is_sum, sum_errors)
        is_mismatch = np.isfinite(row) & ~is_sum & ~is_mean
        match_counts = (is_match & ((row != 0) | ~np.nan_to_num(row).any())).sum(axis=1)
        best = int(match_counts.argmax())
        if match_counts[best] and (index in statistics or 2 * match_counts[best] >= is_mismatch[best].sum()):
            subtotals.append(index)
            innermost_count += best == 0
            if counts[best].max() > 1 and (group_count := group_count + 1) <= _MAX_SCORED_ROWS:
                cells = list(enumerate(row.tolist()))
                is_new = np.array([cell not in seen_cells for cell in cells])  # a cycle proves nothing twice
                seen_cells.update(cells)
                probabilities = distributions.estimate_probabilities(row, errors[best])
                probabilities = np.where(is_match[best] & is_new, probabilities, 1.0)
                evidence = distributions.combine_probabilities(probabilities, is_mismatch[best])
                # Each boundary is another trial, and many weak matches must not multiply into a proof.
                trial_count = (best + 1) * (1 if statistics.get(index) == "sum" else _WEAK_MATCH_FACTOR)
                log_probability += math.log(np.clip(evidence.probability * trial_count, 1e-300, 1.0))
        else:
            running += np.nan_to_num(row), np.isfinite(row)
        if (running != boundaries[0]).any():
            boundaries.appendleft(running.copy())
    # Candidates outside the subtotals' range may be a grand total or other summary rows.
    inner_count = sum(subtotals[0] <= index <= subtotals[-1] for index in candidates) if subtotals else 0
    is_proven = log_probability < math.log(max_probability)
    is_proven &= group_count >= 2 and 3 * innermost_count >= len(subtotals)
    return subtotals if is_proven and len(subtotals) >= max(0.7 * inner_count, len(candidates) / 2) else []
