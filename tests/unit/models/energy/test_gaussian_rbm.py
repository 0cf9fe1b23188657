import numpy as np
import pytest
from naive_energy import (
    compute_finite_differences,
    compute_mixture_components,
    compute_mixture_log_likelihood,
    make_random_gaussian_rbm,
)
from scipy import stats

from benchmarks.energy import data, likelihood
from netlet import GaussianRBM
from netlet.kernels.optimizers import GRADIENT, WEIGHTS
from netlet.models.energy import gaussian_rbm
from netlet.models.energy.rbm_training import RBMConfig, RBMTrainingState


def test_density_matches_gaussian_mixture_and_integrates_to_one():
    rbm, axis = make_random_gaussian_rbm(2, 5), np.arange(-15, 15, 0.25)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    np.testing.assert_allclose(
        rbm.log_likelihood(grid), compute_mixture_log_likelihood(rbm, grid), atol=1e-10
    )
    assert np.exp(rbm.score_samples(grid)).sum() / 16 == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_samples_follow_gaussian_mixture(method):
    rbm = make_random_gaussian_rbm(3, 3)
    X, (log_weights, means) = rbm.sample(10_000, method=method, n_steps=40), compute_mixture_components(rbm)
    for direction in [1, 0, 0], [0, 0, 1], [1, -1, 1]:
        std = np.sqrt(np.square(direction) @ rbm.variances_)
        ranks = stats.norm.cdf((X @ direction)[:, None], means @ direction, std) @ np.exp(log_weights)
        assert stats.kstest(ranks, "uniform").pvalue > 1e-3


def test_visible_noise_is_normal_and_independent():
    rbm = make_random_gaussian_rbm(40, 1)
    rbm.components_[:] = 0
    Z = (rbm.sample(20_000) - rbm.intercept_visible_) / np.sqrt(rbm.variances_)
    assert stats.kstest(Z.ravel(), "norm").pvalue > 1e-3
    assert stats.kurtosis(Z.ravel()) == pytest.approx(0, abs=0.03)
    assert abs(np.corrcoef(Z.T) - np.eye(40)).max() < 0.035


@pytest.mark.every_width
def test_mean_gradient_matches_finite_differences():
    rbm, X = make_random_gaussian_rbm(3, 2), np.random.default_rng(5).normal(size=(4, 3))
    model, config = (
        rbm._build_model(),
        RBMConfig(batch_size=60_000, n_iter=1, n_gibbs_steps=25, n_temperatures=2),
    )
    trainer = gaussian_rbm.GaussianTrainer(model, RBMTrainingState(0), np.tile(X, (15_000, 1)), config)
    parameters = [x.astype(float) for x in trainer.trainable.get_matrices(WEIGHTS)]
    trainer.train()

    def compute_loss():
        fields = gaussian_rbm._convert_from_trainable(*parameters, model.mean, model.scale)
        weights, rbm.intercept_visible_, rbm.intercept_hidden_, rbm.variances_ = fields.values()
        rbm.components_ = weights.T
        return -compute_mixture_log_likelihood(rbm, X).mean()

    assert -compute_mixture_log_likelihood(rbm, X).mean() == pytest.approx(compute_loss(), abs=1e-5)
    for x, gradient in zip(parameters, trainer.trainable.get_matrices(GRADIENT), strict=True):
        np.testing.assert_allclose(gradient, compute_finite_differences(compute_loss, x), atol=0.03)


@pytest.mark.parametrize("method", ["ais", "reverse"])
def test_ais_matches_exact_likelihood_on_unscaled_data(method):
    X = data.make_clusters(3, 4)
    rbm = GaussianRBM(8, random_state=0).fit(X)
    np.testing.assert_allclose(rbm.log_likelihood(X, method, n_steps=3000), rbm.log_likelihood(X), atol=0.15)


@pytest.mark.parametrize(("column_count", "cluster_count"), [(2, 4), (10, 5)])
def test_likelihood_exceeds_single_gaussian_for_any_scale_and_offset(column_count, cluster_count):
    unscaled = data.make_clusters(column_count, cluster_count)
    for X in unscaled, (unscaled - unscaled.mean(axis=0)) / unscaled.std(axis=0), unscaled + 1.7e9:
        assert likelihood.compute_improvement_over_gaussian(X, GaussianRBM(12, random_state=0)) > 0.4


@pytest.mark.parametrize("cluster_count", [3, 4, 8])
def test_likelihood_exceeds_single_gaussian_on_ring_of_clusters(cluster_count):
    rng = np.random.default_rng(0)
    angles = rng.integers(cluster_count, size=2000) * 2 * np.pi / cluster_count
    X = np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.12, (2000, 2))
    assert likelihood.compute_improvement_over_gaussian(X, GaussianRBM(12, random_state=0)) > 0.5


def test_complete_imputes_mean_of_matching_cluster():
    rng = np.random.default_rng(0)
    X = np.array([[100.0, 5], [200, -5]])[rng.integers(2, size=1000)] + rng.normal(0, [8, 1], (1000, 2))
    rbm = GaussianRBM(4, random_state=0).fit(X)
    np.testing.assert_allclose(rbm.variances_, [64, 1], rtol=0.3)
    np.testing.assert_allclose(rbm.complete([[100, np.nan], [np.nan, -5]]), [[100, 5], [200, -5]], rtol=0.08)


def test_score_is_finite_for_constant_columns_and_single_row_batches():
    X = np.c_[np.full(200, 1e9 + 0.1), np.arange(200) % 2, np.zeros(200)]
    assert np.isfinite(GaussianRBM(4, random_state=0).fit(X).score(X))
    rbm = GaussianRBM(4, random_state=0)
    for row in X[:20]:
        rbm.partial_fit([row])
    np.testing.assert_allclose([rbm.mean_, rbm.var_], [X[:20].mean(axis=0), [0, 0.25, 0]], rtol=1e-12)
    assert np.isfinite(rbm.score(X))


@pytest.mark.parametrize("first_batch_type", ["one row", "a constant column", "a narrow column"])
def test_partial_fit_recovers_from_first_batch_with_wrong_scale(first_batch_type):
    X = np.random.default_rng(0).normal([700, 5, 0.02], [300, 1, 0.001], (200, 3))
    first_batch = {"one row": X[:1], "a constant column": X[:20].copy(), "a narrow column": X[:20].copy()}[
        first_batch_type
    ]
    if len(first_batch) > 1:
        first_batch[:, 0] = 700 + (first_batch[:, 0] - 700) * (first_batch_type == "a narrow column") / 1000
    model, reference = GaussianRBM(4, random_state=0).partial_fit(first_batch), GaussianRBM(4, random_state=0)
    for _ in range(3):
        model.partial_fit(X)
        reference.partial_fit(X)
    assert model.score(X) > reference.score(X) - 0.5
