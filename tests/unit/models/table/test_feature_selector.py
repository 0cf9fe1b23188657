import numpy as np

from netlet.models.table.feature_selection import FeatureSelector, bin_features

X = np.random.default_rng(0).normal(size=(1000, 50)).astype(np.float32)
NOISE = np.random.default_rng(1).normal(size=len(X))


def select_features(*residuals, X=X, cardinalities=(0,) * 50):
    selector = FeatureSelector(bin_features(X, cardinalities), cardinalities)
    for y in residuals:
        selector.update_selection(y[:, None])
    return set(np.flatnonzero(selector.is_selected).tolist())


def test_selector_finds_linear_nonmonotonic_and_product_effects():
    selected = select_features(X[:, 0] + np.abs(X[:, 1]) * 2 + X[:, 2] * X[:, 3] + NOISE)
    assert {0, 1, 2, 3} <= selected
    assert len(selected) <= 6


def test_weak_feature_is_selected_after_strong_effect_is_removed():
    weak = X[:, 1] + NOISE
    assert 1 not in select_features(100 * X[:, 0] + weak)
    assert {0, 1} <= select_features(100 * X[:, 0] + weak, weak)


def test_selector_finds_effects_of_missing_values_and_categories():
    table, codes = X.copy(), np.arange(len(X)) % 12
    table[:, 0], table[:, 1] = np.where(NOISE > 1, np.nan, X[:, 0]), codes
    selected = select_features(
        3.0 * (NOISE > 1) + 3 * (codes == 5) + X[:, 2], X=table, cardinalities=(0, 12, *[0] * 48)
    )
    assert {0, 1, 2} <= selected
    assert len(selected) <= 5


def test_all_features_are_selected_without_strong_evidence():
    assert len(select_features(np.sign(X[:, :5].prod(axis=1)))) == 50
    assert len(select_features(np.zeros(len(X)))) == 50


def test_three_way_parity_selects_only_its_columns():
    assert select_features(np.sign(X[:, :3].prod(axis=1))) == {0, 1, 2}
