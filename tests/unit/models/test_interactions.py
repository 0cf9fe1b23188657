import numpy as np
import pytest

from netlet.models.interactions import score_interactions


def find_columns(bins, target):
    scores = score_interactions(bins.astype(np.uint8), target[:, None].astype(float), np.arange(len(bins)))
    return np.flatnonzero(np.isfinite(scores)).tolist()


@pytest.mark.parametrize("bin_count", [2, 8])
@pytest.mark.parametrize("columns", [[3, 29], [0, 11, 28], [1, 2, 17, 29]])
def test_search_finds_parity_beside_strong_main_effect(columns, bin_count):
    bins = np.random.default_rng(0).integers(bin_count, size=(30, 500))
    parity = (bins[columns] >= bin_count / 2).sum(axis=0) % 2
    assert find_columns(bins, parity + 20 * bins[5]) == columns


@pytest.mark.parametrize("square_width", [1, 2])
def test_search_finds_checkerboard(square_width):
    bins = np.random.default_rng(0).integers(8, size=(20, 500))
    assert find_columns(bins, (bins[[4, 9]] // square_width).sum(axis=0) % 2) == [4, 9]


def test_search_does_not_add_duplicate_noise_columns_to_interaction():
    bins = np.random.default_rng(0).integers(2, size=(6, 500))
    assert find_columns(np.vstack([bins, bins[5]]), bins[0] ^ bins[1]) == [0, 1]


def test_search_finds_modular_sum_of_categories():
    bins = np.random.default_rng(0).integers(3, size=(15, 500))
    assert find_columns(bins, bins[[2, 7, 14]].sum(axis=0) % 3 == 0) == [2, 7, 14]


@pytest.mark.parametrize("row_count", [1, 4, 30, 2000])
def test_search_ignores_main_effects_and_sparse_constant_or_duplicate_columns(row_count):
    rng = np.random.default_rng(0)
    dense, sparse = rng.integers(8, size=(10, row_count)), rng.random((10, row_count)) < 0.03
    bins = np.vstack([dense, sparse, dense[5:], np.zeros((1, row_count))])
    assert find_columns(bins, dense[0] + (dense[1] - 3.0) ** 2 + rng.normal(size=row_count)) == []
    assert find_columns(bins, np.zeros(row_count)) == []
