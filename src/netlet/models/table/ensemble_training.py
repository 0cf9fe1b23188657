"""Training of the table ensemble: cross-validate each member type on the same folds, and blend the types."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, product
from time import monotonic
from typing import NamedTuple

import numpy as np

from netlet.data.shards import Shard
from netlet.distributed.context import IN_MEMORY, DataSource
from netlet.model_selection.encoded_dataset import EncodedDataset
from netlet.models.table.blending import compute_blend_weights, compute_masked_fraction
from netlet.models.table.cross_validation import CrossValidationTrainer
from netlet.models.table.defaults import make_member_configs
from netlet.models.table.embeddings.initialization import initialize_embedding
from netlet.models.table.ensemble import Ensemble
from netlet.models.table.feature_selection import FeatureSelector, bin_features
from netlet.models.table.mean_calibration import compute_mean_scale
from netlet.models.table.member import Fold, Member
from netlet.models.table.snapshot_selection import LOGIT_SCALES, FoldScorer
from netlet.training.checkpoint import register_stage
from netlet.training.progress import use_progress_stage
from netlet.training.trainer import StopReason
from netlet.utils.parallel import parallel_map, resolve_thread_count
from netlet.utils.typing import Array, BoolArray, FloatArray, IndexArray

# The limits of the samples that determine the knots, the feature selection and the best snapshot.
MIN_SAMPLE_ROW_COUNT, MAX_SAMPLE_ROW_COUNT, MAX_SAMPLE_VALUE_COUNT = 2000, 20_000, 2**22
MAX_SELECTION_ROWS_PER_FEATURE = 2000  # with more rows, noise features do little harm and none is masked
MIN_MASKED_COUNT, MIN_MASKED_FRACTION = 3, 1 / 5  # fewer noise features are not worth a second training run
INTERACTION_ROW_COUNT = 4000  # rows that are searched for pure interactions if no feature may be masked
MIN_CLASS_ROW_COUNT = 30  # validation rows of each class in a fold, if the fold has that many
ENSEMBLE_LOGIT_SCALE = 1.1  # an average of networks is less confident than each of them
MIN_SETUP_TIME_RATIO = 10  # a time limit is shared only if it is this many times the setup time of a trainer
RESERVED_TIME_FRACTION = 0.04  # of a time limit, for scoring and saving


class EnsembleTrainingResult(NamedTuple):
    ensemble: Ensemble
    holdout_outputs: FloatArray  # (row_count, output_count) out-of-fold predictions, or NaN
    stop_reason: StopReason


def train_ensemble(
    dataset: EncodedDataset,
    seed: int = 0,
    n_jobs: int | None = None,
    deadline: float = math.inf,
    data_source: DataSource = IN_MEMORY,
) -> EnsembleTrainingResult:
    """Train a network of each member type for each fold of `dataset`, and blend them.

    `deadline` is a value of `time.monotonic()`. If time runs short, only the validation rows are predicted.
    """
    deadline -= RESERVED_TIME_FRACTION * min(deadline - monotonic(), 1e9)
    trainers, type_count, stop_reason = _cross_validate_member_types(
        dataset, seed, resolve_thread_count(n_jobs), deadline, data_source._replace(shards=dataset.shards)
    )
    fold_thread_count = trainers[0].thread_count
    blend_weights = compute_blend_weights(trainers, type_count, fold_thread_count)
    mean_scale = compute_mean_scale(dataset, trainers, blend_weights[-1])
    is_used = blend_weights.any(axis=0)
    trainers, blend_weights = [*compress(trainers, is_used)], blend_weights[:, is_used]

    folds = [member.fold for member in trainers[0].members]
    outputs = np.full((len(dataset.X), dataset.class_count or 1), np.nan)
    predict = partial(_predict_holdout_rows, trainers, blend_weights, outputs)
    parallel_map(partial(predict, None), range(len(folds)), fold_thread_count)
    for fold in folds:  # oversampled rows would bias a score
        outputs[fold.validation_rows[: fold.oversampled_count]] = np.nan
    chunk_count = max(
        math.ceil(len(fold.holdout_rows) / (len(fold.validation_rows) - fold.oversampled_count))
        for fold in folds
    )
    if (
        chunk_count > 1
        and stop_reason is not StopReason.INTERRUPTED
        and monotonic() + chunk_count * sum(trainer.evaluation_seconds for trainer in trainers) < deadline
    ):
        try:
            for chunk in range(chunk_count):
                parallel_map(
                    partial(predict, slice(chunk, None, chunk_count)), range(len(folds)), fold_thread_count
                )
        except KeyboardInterrupt:
            stop_reason = StopReason.INTERRUPTED
    ensemble = _build_ensemble(trainers, mean_scale * blend_weights[-1], dataset.class_count)
    return EnsembleTrainingResult(ensemble, outputs, stop_reason)


def _cross_validate_member_types(
    dataset: EncodedDataset, seed: int, max_thread_count: int, deadline: float, data_source: DataSource
) -> tuple[list[CrossValidationTrainer], int, StopReason]:
    """Return the trainers that ran, the number of member types, and why the last trainer stopped.

    Each type trains first on all features, and then with feature selection if that masks many. A deadline
    or an interrupt therefore costs the optional trainers first.
    """
    rng, (row_count, feature_count) = np.random.default_rng(seed), dataset.X.shape
    fold_count = len(dataset.folds.holdout_indices)
    fold_thread_count = min(max_thread_count, fold_count)
    network_thread_count = max(max_thread_count // fold_count, 1)
    sample = _sample_rows(np.arange(row_count), _compute_sample_size(feature_count), rng)
    training_mask = dataset.folds.build_training_mask(row_count)
    shards = data_source.prepare_shards(
        Shard(dataset.X, dataset.y, dataset.training_weights, training_mask), seed
    )
    selects_features = shards.row_count < MAX_SELECTION_ROWS_PER_FEATURE * feature_count
    folds = _build_folds(dataset, training_mask, sample, selects_features, rng, fold_thread_count)
    configs = make_member_configs(shards.row_count, feature_count)
    type_count, type_seeds = len(configs), [rng.integers(2**63, size=fold_count).tolist() for _ in configs]
    fold_variants = [[replace(fold, selector=None, freezes_gates=False) for fold in folds]]
    freezes_gates = any(fold.freezes_gates for fold in folds)
    masked_count = np.mean([(~fold.selector.is_selected).sum() if fold.selector else 0 for fold in folds])
    if freezes_gates or masked_count >= max(MIN_MASKED_COUNT, MIN_MASKED_FRACTION * feature_count):
        fold_variants.append(folds)

    trainers: list[CrossValidationTrainer] = []
    training_start, setup_seconds, stop_reason = monotonic(), 0.0, StopReason.COMPLETED
    try:
        for variant_folds, (type_index, config) in product(fold_variants, enumerate(configs)):
            if trainers and monotonic() + 2 * setup_seconds > deadline:
                break
            if len(trainers) == type_count and deadline - monotonic() < (monotonic() - training_start) / 2:
                break  # The optional trainers would run too briefly to improve the score.
            if len(trainers) > type_count and not (freezes_gates or compute_masked_fraction(trainers[-1])):
                break  # Every feature has been unmasked, so this trainer would repeat an earlier one.
            setup_start = monotonic()
            embedding = initialize_embedding(
                dataset.X[sample], dataset.cardinalities, shards.row_count, config, seed
            )
            members = [
                Member(dataset, shards, fold, config, embedding, member_seed)
                for fold, member_seed in zip(variant_folds, type_seeds[type_index], strict=True)
            ]
            scorer = trainers[0].scorer if trainers else FoldScorer(dataset, variant_folds)
            trainer = CrossValidationTrainer(members, scorer, fold_thread_count)
            trainers.append(trainer)
            callbacks = register_stage(
                trainer.get_state, trainer.set_state, seed, config, *shards.fingerprint_values
            )
            for member in members:
                member.trainer.n_jobs = member.network.n_jobs = network_thread_count
            strategy = data_source.create_strategy([member.trainer for member in members], fold_thread_count)
            now = monotonic()
            setup_seconds, seconds_left = now - setup_start, deadline - now
            if seconds_left > MIN_SETUP_TIME_RATIO * setup_seconds:
                seconds_left /= type_count - type_index  # an equal share with the later member types
            with use_progress_stage(len(trainers) - 1, len(fold_variants) * type_count):
                stop_reason = trainer.train(strategy, now + seconds_left, callbacks)
            if stop_reason is StopReason.INTERRUPTED:
                break
    except KeyboardInterrupt:
        if not trainers:
            raise
        stop_reason = StopReason.INTERRUPTED
    return trainers, type_count, stop_reason


def _build_ensemble(
    trainers: Sequence[CrossValidationTrainer], blend_weights: Array, class_count: int
) -> Ensemble:
    """Return the ensemble of the snapshots that were selected on all validation rows."""
    fold_count = len(trainers[0].members)
    networks, factors, offset = [], [], 0.0
    for trainer, member_weight in zip(trainers, blend_weights / fold_count, strict=True):
        selection, logit_scale = trainer.selections[-1], 1.0
        if class_count:
            logit_scale = float(LOGIT_SCALES[selection.scale_index])
            logit_scale *= ENSEMBLE_LOGIT_SCALE if fold_count > 1 else 1
        for member in trainer.members if member_weight else []:
            networks.append(member.export_network(selection.snapshot, logit_scale))
            factors.append(member_weight * member.target_transform.scale)
            offset += member_weight * member.target_transform.center
    return Ensemble(networks, factors, offset, class_count)


def _compute_sample_size(row_value_count: int) -> int:
    return max(min(MAX_SAMPLE_ROW_COUNT, MAX_SAMPLE_VALUE_COUNT // row_value_count), MIN_SAMPLE_ROW_COUNT)


def _sample_rows(rows: IndexArray, max_count: int, rng: np.random.Generator) -> IndexArray:
    return rows if len(rows) <= max_count else np.sort(rng.choice(rows, max_count, replace=False))


def _oversample_rare_targets(
    dataset: EncodedDataset, holdout_rows: IndexArray, sample: IndexArray
) -> tuple[IndexArray, FloatArray, int]:
    """Return additional rows with rare targets followed by `sample`, their weights, and the number added.

    Without a rare class, the baseline prediction would appear perfect. The same holds for a regression
    target that is nearly constant, whose two strata are the median and all other values.
    """
    if len(sample) == len(holdout_rows):
        return sample, dataset.get_training_weights(sample), 0
    strata, sample_strata = dataset.y[holdout_rows], dataset.y[sample]
    if not dataset.class_count:
        median = np.median(sample_strata)
        strata, sample_strata = strata != median, sample_strata != median
    counts = np.bincount(strata)
    quotas = np.minimum(counts, min(MIN_CLASS_ROW_COUNT, len(sample) // len(counts)))
    rare_strata = np.flatnonzero(np.bincount(sample_strata, minlength=len(counts)) < quotas)
    rare_strata = rare_strata if dataset.class_count else rare_strata[rare_strata > 0]
    if not len(rare_strata):
        return sample, dataset.get_training_weights(sample), 0
    rare_rows = [
        holdout_rows[strata == stratum][:: counts[stratum] // quotas[stratum]] for stratum in rare_strata
    ]
    added_rows = np.setdiff1d(np.concatenate(rare_rows), sample)
    rows = np.concatenate([added_rows, sample])
    row_strata = strata[holdout_rows.searchsorted(rows)].astype(np.intp)
    weights = counts[row_strata] / np.bincount(row_strata)[row_strata] * len(sample) / len(holdout_rows)
    return rows, dataset.get_training_weights(rows) * weights, len(added_rows)


def _build_folds(
    dataset: EncodedDataset,
    training_mask: BoolArray,
    sample: IndexArray,
    selects_features: bool,
    rng: np.random.Generator,
    fold_thread_count: int,
) -> list[Fold]:
    """Sample each fold's validation rows, and test the features on its training rows within `sample`."""
    holdout_indices, cardinalities = dataset.folds.holdout_indices, dataset.cardinalities
    fold_count = len(holdout_indices)
    max_validation_count = _compute_sample_size(4 * dataset.class_count + len(cardinalities)) // fold_count
    if not selects_features:
        sample = sample[:: math.ceil(len(sample) / INTERACTION_ROW_COUNT)]
    bins = bin_features(dataset.X[sample], cardinalities)
    validation_sets = [
        _oversample_rare_targets(dataset, rows, _sample_rows(rows, max(max_validation_count, 1), rng))
        for rows in holdout_indices
    ]

    def build_fold(index: int) -> Fold:
        is_training, is_selection_row = training_mask[:, index], training_mask[sample, index]
        fold = Fold(
            index,
            fold_count,
            is_training,
            holdout_indices[index],
            *validation_sets[index],
            sample[is_selection_row],
        )
        if is_selection_row.any():
            fold.selector = FeatureSelector(np.compress(is_selection_row, bins, axis=1), cardinalities)
            fold.select_features(dataset)
            fold.freezes_gates = fold.selector.has_pure_interaction
            fold.selector = fold.selector if selects_features else None
        return fold

    return parallel_map(build_fold, range(fold_count), fold_thread_count)


def _predict_holdout_rows(
    trainers: Sequence[CrossValidationTrainer],
    blend_weights: Array,
    out: Array,
    chunk: slice | None,
    index: int,
) -> None:
    """Write to `out` the predictions for a `chunk` of the holdout rows of fold `index`.

    If `chunk` is None, write those for the fold's validation rows, which are cached.
    """
    fold = trainers[0].members[index].fold
    rows = fold.holdout_rows[chunk] if chunk else fold.validation_rows
    partitions = trainers[0].scorer.get_partitions(index, rows)
    for partition in np.unique(partitions):
        outputs = [trainer.predict_fold(partition, index, rows if chunk else None) for trainer in trainers]
        is_included = partitions == partition
        out[rows[is_included]] = np.einsum("t,trk->rk", blend_weights[partition], outputs)[is_included]
