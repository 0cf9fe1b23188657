import numpy as np
import pytest
from naive_energy import (
    assert_sampled_from,
    compute_finite_differences,
    compute_rbm_log_likelihood,
    enumerate_states,
    make_random_bernoulli_rbm,
)
from scipy.special import expit
from sklearn.datasets import load_digits

from benchmarks.energy import data, likelihood
from netlet import BernoulliRBM
from netlet.models.energy.bernoulli_rbm import BernoulliRBMModel, BernoulliTrainer
from netlet.models.energy.rbm_training import RBMConfig, RBMTrainingState

PARAMETER_NAMES = "components_", "intercept_visible_", "intercept_hidden_"
DIGITS = np.random.default_rng(0).permutation(load_digits().data > 7)


@pytest.mark.parametrize(("visible_count", "hidden_count"), [(6, 3), (3, 7), (4, 4), (1, 1)])
def test_log_likelihood_matches_enumeration_and_probabilities_sum_to_one(visible_count, hidden_count):
    rbm, V = make_random_bernoulli_rbm(visible_count, hidden_count), enumerate_states(visible_count)
    np.testing.assert_allclose(rbm.log_likelihood(V), compute_rbm_log_likelihood(rbm, V), atol=1e-12)
    assert np.exp(rbm.log_likelihood(V, "exact")).sum() == pytest.approx(1, abs=1e-12)


def test_free_energy_does_not_overflow_with_many_units_and_large_logits():
    rbm = make_random_bernoulli_rbm(2, 20_000)
    for factor in 0, 1000:
        rbm.components_, rbm.intercept_hidden_ = np.ones((20_000, 2)) * [factor, -factor], np.zeros(20_000)
        expected = -rbm.intercept_visible_ - 20_000 * np.logaddexp(0, [factor, -factor])
        np.testing.assert_allclose(rbm.free_energy(np.eye(2)), expected, rtol=1e-12)


@pytest.mark.parametrize("method", ["exact", "gibbs"])
@pytest.mark.parametrize(("visible_count", "hidden_count"), [(5, 3), (4, 40)])
def test_sample_frequencies_match_model_probabilities(method, visible_count, hidden_count):
    rbm = make_random_bernoulli_rbm(visible_count, hidden_count)
    rbm.components_ /= 2
    probabilities = np.exp(rbm.log_likelihood(enumerate_states(visible_count)))
    assert_sampled_from(rbm.sample(20_000, method=method, n_steps=30), probabilities)


def test_gibbs_step_preserves_model_distribution():
    rbm = make_random_bernoulli_rbm(5, 3)
    V = rbm.sample(50_000)
    first, second = rbm.gibbs(V), rbm.gibbs(V)
    assert (first != second).mean() > 0.1 < (first != V).mean()
    assert_sampled_from(first, np.exp(compute_rbm_log_likelihood(rbm, enumerate_states(5))))


@pytest.mark.parametrize("sampler", [{}, {"persistent": False}, {"n_temperatures": 1}])
def test_mean_update_matches_log_likelihood_gradient(sampler):
    rbm, X = make_random_bernoulli_rbm(4, 3), enumerate_states(4)[[1, 6, 7, 12]]
    expected = [
        compute_finite_differences(lambda: compute_rbm_log_likelihood(rbm, X).mean(), getattr(rbm, name))
        for name in PARAMETER_NAMES
    ]
    initial_parameters = [getattr(rbm, name).copy() for name in PARAMETER_NAMES]
    rbm.set_params(learning_rate=1, batch_size=40_000, n_gibbs_steps=12, centering=False, **sampler)
    rbm._chains = np.zeros((1, 2, 3))  # an incompatible ladder, so that the chains are reinitialized
    rbm.partial_fit(np.tile(X, (10_000, 1)))
    for name, initial, gradient in zip(PARAMETER_NAMES, initial_parameters, expected, strict=True):
        np.testing.assert_allclose(getattr(rbm, name) - initial, gradient, atol=0.01)


@pytest.mark.parametrize(
    ("visible_count", "hidden_count", "row_count"), [(9, 5, 4), (100, 200, 7), (600, 70, 40)]
)
@pytest.mark.every_width
def test_update_matches_centered_gradient_formula(visible_count, hidden_count, row_count):
    rng, rate, decay, target, cost = np.random.default_rng(0), 0.05, 0.1, 0.1, 2.0
    X = rng.random((row_count, visible_count)) * (rng.random((row_count, visible_count)) < 0.2)
    initial = BernoulliRBMModel.initialize(
        rng.uniform(0.15, 0.3, visible_count), row_count, hidden_count, 0, 1
    )
    options = {"weight_decay": decay, "sparsity": target, "sparsity_cost": cost, "n_temperatures": 1}
    config = RBMConfig(learning_rate=rate, batch_size=row_count, n_iter=1, **options)
    trainer = BernoulliTrainer(initial, RBMTrainingState(0), X, config)
    trainer.train()
    updated, V = trainer.get_result()[0], np.hstack(trainer.chains.v_partitions)

    mu, lam = initial.mean, initial.activity
    P, Q = (expit(v @ initial.weights + initial.hidden_bias) for v in (X, V))
    step = rate * ((X - mu).T @ (P - lam) - (V - mu).T @ (Q - lam)) / row_count
    sparsity_gradient = cost * (target - P.mean(axis=0))
    np.testing.assert_allclose(updated.weights, initial.weights * (1 - rate * decay) + step, atol=1e-6)
    np.testing.assert_allclose(
        updated.visible_bias - initial.visible_bias, rate * (X - V).mean(axis=0) - step @ lam, atol=1e-5
    )
    np.testing.assert_allclose(
        updated.hidden_bias - initial.hidden_bias,
        rate * ((P - Q).mean(axis=0) + sparsity_gradient) - mu @ step,
        atol=1e-5,
    )


@pytest.mark.every_width
def test_forward_and_reverse_ais_match_exact_log_partition():
    rbm = BernoulliRBM(12, random_state=0).fit(DIGITS[:1400])
    exact = rbm.log_partition()
    assert exact.standard_error == 0
    for method in "ais", "reverse":
        estimate = rbm.log_partition(method, DIGITS[1400:], n_chains=300, n_steps=500)
        assert abs(float(estimate) - exact.value) < min(0.15, 0.05 + 4 * estimate.standard_error)
        assert 0 < estimate.standard_error < 0.1


def test_short_forward_and_reverse_ais_have_opposite_biases():
    rbm = BernoulliRBM(12, random_state=0).fit(DIGITS[:1400])
    X = rbm.sample(300)
    negative_estimates = [
        np.mean(
            [-rbm._build_model().compute_log_partition(method, X, 3, 2, seed).value for seed in range(50)]
        )
        for method in ("ais", "reverse")
    ]
    assert negative_estimates[0] > -rbm.log_partition().value > negative_estimates[1]


@pytest.mark.parametrize(
    "X",
    [DIGITS, ~DIGITS, data.make_noisy_prototypes(2000), data.make_topic_rows(2000, 300)],
    ids=["digits", "inverted", "modes", "rare"],
)
def test_default_holdout_likelihood_exceeds_scikit_learn(X):
    netlet_score, sklearn_score = likelihood.compare_test_likelihoods(X, 12, seed=0)
    assert netlet_score > sklearn_score


@pytest.mark.every_width
def test_score_samples_matches_exact_pseudo_likelihood():
    def compute_exact(rbm, X):
        flipped_rows = (abs(X - unit_vector) for unit_vector in np.eye(X.shape[1]))
        return -sum(
            np.logaddexp(0, rbm.free_energy(X) - rbm.free_energy(flipped)) for flipped in flipped_rows
        )

    rbm, X = make_random_bernoulli_rbm(7, 5), enumerate_states(7)
    np.testing.assert_allclose(rbm.score_samples(X), compute_exact(rbm, X), atol=1e-11)
    rbm = BernoulliRBM(10, n_iter=2, random_state=0).fit(DIGITS)
    assert rbm.score_samples(DIGITS).mean() == pytest.approx(compute_exact(rbm, DIGITS).mean(), rel=0.03)


def test_complete_returns_conditional_probabilities():
    rbm, V = make_random_bernoulli_rbm(5, 4), enumerate_states(5)
    weights = np.exp(compute_rbm_log_likelihood(rbm, V)) * (V[:, 0] == 1) * (V[:, 3] == 0)
    expected, X = (
        weights @ V / weights.sum(),
        np.array([[1, np.nan, np.nan, 0, np.nan], [0, 0.5, 1, 1, 0]] * 150),
    )
    imputed = rbm.complete(X, means=True)
    np.testing.assert_allclose(imputed[::2].mean(axis=0), expected, atol=0.01)
    np.testing.assert_array_equal(imputed[1::2], X[1::2])
    np.testing.assert_array_equal(rbm.complete(X[:1], n_steps=5000)[0], expected > 0.5)
    assert np.isnan(X[0, 1])


def test_sparsity_penalty_moves_mean_activation_to_target():
    unpenalized, sparse = (
        BernoulliRBM(40, sparsity=s, random_state=0).fit(DIGITS).transform(DIGITS) for s in (None, 0.05)
    )
    assert unpenalized.mean() > 0.2
    assert sparse.mean() == pytest.approx(0.05, abs=0.02)
