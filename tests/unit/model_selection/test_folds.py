import numpy as np
import pytest

from netlet.errors import InputError
from netlet.model_selection.folds import make_folds

rng = np.random.default_rng(0)
Y = rng.choice(3, 503, p=[0.8, 0.17, 0.03])
GROUPS = rng.integers(40, size=503)
TIME = rng.integers(100, size=503).astype(float)


def test_folds_partition_rows_and_stratify_classes():
    folds = make_folds(Y, 5, seed=0)
    assert sorted(np.concatenate(folds.holdout_indices)) == list(folds.scored_indices) == list(range(503))
    counts = np.array([np.bincount(Y[rows], minlength=3) for rows in folds.holdout_indices])
    assert np.ptp(counts, axis=0).max() <= 2


@pytest.mark.parametrize(
    ("row_count", "network_count", "sizes"), [(500, 1, [100]), (500, 10, [50] * 10), (4, 5, [1] * 4)]
)
def test_fold_sizes_follow_network_count(row_count, network_count, sizes):
    assert [len(fold) for fold in make_folds(Y[:row_count], network_count, seed=0).holdout_indices] == sizes


def test_each_group_is_in_one_fold():
    folds = make_folds(Y, 5, 0, groups=GROUPS)
    assert sorted(group for rows in folds.holdout_indices for group in set(GROUPS[rows])) == list(range(40))


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_time_split_scores_only_rows_after_training_rows(groups):
    folds = make_folds(Y, 5, 0, groups, TIME)
    assert list(folds.scored_indices) == list(folds.holdout_indices[0])
    assert TIME[folds.train_indices[0]].max() < TIME[folds.scored_indices].min()
    assert groups is None or not set(groups[folds.train_indices[0]]) & set(groups[folds.scored_indices])
    assert len(set(np.concatenate(folds.train_indices))) == len(Y)
    assert not any(set(a) & set(b) for a, b in zip(folds.train_indices, folds.holdout_indices, strict=True))


def test_time_split_holds_out_single_latest_row():
    assert list(make_folds(Y[:50], 5, 0, time=np.arange(50) // 49.0).scored_indices) == [49]


def test_single_group_or_constant_time_raises_input_error():
    with pytest.raises(InputError, match="one group"):
        make_folds(Y, 5, 0, groups=0 * GROUPS)
    with pytest.raises(InputError, match="same time"):
        make_folds(Y, 5, 0, time=0 * TIME)
