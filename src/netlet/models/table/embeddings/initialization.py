"""The initial values and the basis functions of the embeddings. Neither depends on the target."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netlet.data.encoding.privacy import mask_private_numbers
from netlet.models.table.defaults import MemberConfig
from netlet.models.table.embeddings.layers import MAX_EMBEDDING_WIDTH, EmbeddingLayout, TrainableEmbedding
from netlet.utils.typing import Array

MAX_BASIS_CARDINALITY = 64  # a feature with more categories has no basis, whose cost is quadratic
# If this fraction of its rows is pooled, rarity matters: its first output starts as a scaled log count.
MIN_POOLED_FRACTION, LOG_COUNT_SCALE = 0.08, 0.3
_TAIL_KNOTS = np.array([-30, -8, -4, -2, 2, 4, 8, 30], np.float32)  # where the soft clip is curved


class _FeatureTable(NamedTuple):
    """One feature's entries in the embedding table. The last entry is for missing values."""

    knots: Array  # (entry_count,)
    base: Array  # (entry_count, width)
    basis: Array  # (entry_count, term_count)


def initialize_embedding(
    sample: Array, cardinalities: Sequence[int], row_count: int, config: MemberConfig, seed: int
) -> TrainableEmbedding:
    """Return the embedding layer for a table of `row_count` rows, from a `sample` of its encoded rows."""
    rng = np.random.default_rng(seed)
    tables = [
        _initialize_categorical(values, cardinality, rng)
        if cardinality
        else _initialize_numeric(values, config)
        for values, cardinality in zip(sample.T, cardinalities, strict=True)
    ]
    layout = EmbeddingLayout(
        list(cardinalities),
        sizes=[len(table.knots) - 1 for table in tables],
        widths=[table.base.shape[1] for table in tables],
        knots=np.concatenate([table.knots for table in tables], dtype=np.float32),
    )
    term_counts = np.array([table.basis.shape[1] for table in tables])
    return TrainableEmbedding(
        layout,
        base=_stack_padded([table.base for table in tables], MAX_EMBEDDING_WIDTH),
        basis=_stack_padded([table.basis for table in tables if table.basis.size], max(term_counts.max(), 1)),
        term_counts=term_counts,
        coefficient_rate_factor=config.coefficient_rate_factor,
        gate_rate_factor=config.gate_rate_factor,
        ridge=config.ridge / row_count,
        lasso=config.lasso / row_count**0.5,
    )


def _stack_padded(blocks: Sequence[Array], width: int) -> Array:
    """Stack `blocks` vertically as float32, and pad them with zeros to `width` columns."""
    matrix, start = np.zeros((sum(map(len, blocks)), width), np.float32), 0
    for block in blocks:
        matrix[start : start + len(block), : block.shape[1]] = block
        start += len(block)
    return matrix


def _initialize_categorical(codes: Array, cardinality: int, rng: np.random.Generator) -> _FeatureTable:
    """Use centered one-hot vectors or their random projection. An unseen category maps to the mean."""
    knots = np.zeros(cardinality + 1)
    counts = np.bincount(codes[codes >= 0].astype(np.intp), minlength=cardinality)
    frequencies, pooled_fraction = counts / len(codes), 1 - counts.sum() / len(codes)
    if cardinality > MAX_BASIS_CARDINALITY:
        base, log_counts = np.zeros((cardinality + 1, MAX_EMBEDDING_WIDTH)), np.log1p(np.append(counts, 1))
        if pooled_fraction >= MIN_POOLED_FRACTION:  # pooled values use the last entry, with a count of 1
            base[:, 0] = LOG_COUNT_SCALE * (log_counts - np.append(frequencies, pooled_fraction) @ log_counts)
        return _FeatureTable(knots, base, np.empty((cardinality + 1, 0)))
    one_hot = np.vstack([np.eye(cardinality) - frequencies, np.zeros(cardinality)])
    if cardinality == 2 and not pooled_fraction:
        return _FeatureTable(knots, 2 * one_hot[:, 1:], one_hot[:, 1:])
    if cardinality <= MAX_EMBEDDING_WIDTH:
        return _FeatureTable(knots, one_hot, one_hot)
    projection = rng.normal(0, MAX_EMBEDDING_WIDTH**-0.5, (cardinality, MAX_EMBEDDING_WIDTH))
    return _FeatureTable(knots, one_hot @ projection, one_hot)


def _choose_knots(sorted_values: Array, config: MemberConfig) -> Array:
    """Return at most `config.knot_count + 1` distinct quantiles of `sorted_values`."""

    def select_quantiles(values: Array, interval_count: int) -> Array:
        return np.unique(values[np.arange(interval_count + 1) * (len(values) - 1) // interval_count])

    distinct_values = np.unique(sorted_values)
    if len(distinct_values) <= config.knot_count:
        return distinct_values
    quantiles = select_quantiles(sorted_values, config.knot_count)
    if not config.reassigns_tied_knots or 2 * len(quantiles) > config.knot_count:
        return quantiles
    # Ties, such as the zeros of a mostly zero feature, took most of the knots. The other values get them.
    other_values = sorted_values[~np.isin(sorted_values, quantiles)]
    return np.union1d(quantiles, select_quantiles(other_values, config.knot_count - len(quantiles)))


def _initialize_numeric(values: Array, config: MemberConfig) -> _FeatureTable:
    """Start from a soft clip and a few ramps. The basis has cosines and a ramp for each quantile."""
    sorted_values = np.sort(values[~np.isnan(values)])
    sorted_values = sorted_values if len(sorted_values) else np.zeros(1, np.float32)
    quantiles = np.unique(mask_private_numbers(_choose_knots(sorted_values, config), sorted_values))
    knots = quantiles if len(quantiles) == 2 else np.union1d(quantiles, _TAIL_KNOTS)
    z = np.append(knots, 0).astype(float)  # a missing value starts at the median
    interval_count = max(len(quantiles) - 1, 1)
    ranks = np.interp(z, quantiles, np.arange(len(quantiles)) / interval_count)[:, None]

    def make_ramps(count: int) -> Array:
        return np.asarray(np.clip(ranks * count - np.arange(count), 0, 1))

    cosines = np.cos(np.pi * ranks * np.arange(1, min(config.cosine_count + 1, interval_count)))
    missing_indicator = [np.arange(len(z)) == len(knots)] if len(sorted_values) < len(values) else []
    coarse_ramps = make_ramps(min(config.ramp_count, interval_count) if interval_count > 1 else 0)
    fine_ramps = make_ramps(interval_count) / interval_count**0.5
    soft_clip = z / np.sqrt(1 + (z / 3) ** 2)
    base = np.column_stack([soft_clip, config.ramp_scale * coarse_ramps, *missing_indicator])
    basis = np.column_stack([fine_ramps, config.cosine_scale * cosines, *missing_indicator])
    # The outputs are centered by the fraction of rows that is nearest to each entry.
    boundaries = np.searchsorted(sorted_values, knots[:-1] / 2 + knots[1:] / 2)
    frequencies = np.diff([0, *boundaries.tolist(), len(sorted_values), len(values)]) / len(values)
    return _FeatureTable(np.append(knots, 0), base - frequencies @ base, basis - frequencies @ basis)
