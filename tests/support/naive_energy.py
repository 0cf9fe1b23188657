"""Reference computations for the energy models: brute-force enumeration and finite differences."""

from itertools import product

import numpy as np
from scipy.special import logsumexp

from netlet import BernoulliRBM, BoltzmannMachine, GaussianRBM


def enumerate_states(unit_count):
    """Return all binary vectors of length `unit_count`, in lexicographic order."""
    return np.array(list(product([0.0, 1.0], repeat=unit_count)))


def compute_frequencies(samples):
    """Return the relative frequency of each state, in the order of `enumerate_states`."""
    unit_count = samples.shape[1]
    return np.bincount(
        samples.astype(int) @ (1 << np.arange(unit_count)[::-1]), minlength=2**unit_count
    ) / len(samples)


def assert_sampled_from(samples, probabilities):
    """Assert that the frequency of every state is within five standard errors of its probability."""
    standard_errors = np.sqrt(probabilities * (1 - probabilities) / len(samples))
    assert (abs(compute_frequencies(samples) - probabilities) <= 5 * standard_errors + 1 / len(samples)).all()


def compute_finite_differences(function, x, step=1e-5):
    """Return the central differences of `function()` with respect to the array `x`, which it must read."""
    result = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        original = x[index]
        x[index] = original + step
        upper_value = function()
        x[index] = original - step
        result[index] = (upper_value - function()) / (2 * step)
        x[index] = original
    return result


def compute_rbm_log_likelihood(rbm, X):
    """Return the log-likelihood of each row of X, from the joint energy of all visible and hidden states."""
    H = enumerate_states(len(rbm.components_))

    def compute_log_marginal(V):
        negative_energies = (
            (V @ rbm.intercept_visible_)[:, None] + H @ rbm.intercept_hidden_ + V @ rbm.components_.T @ H.T
        )
        return logsumexp(negative_energies, axis=1)

    return compute_log_marginal(X) - logsumexp(compute_log_marginal(enumerate_states(X.shape[1])))


def compute_mixture_components(rbm):
    """Return the log weights and the means of the Gaussian components that a Gaussian RBM defines."""
    H, b = enumerate_states(len(rbm.components_)), rbm.intercept_visible_
    means = b + rbm.variances_ * (H @ rbm.components_)
    log_weights = H @ rbm.intercept_hidden_ + ((means**2 - b**2) / rbm.variances_).sum(axis=1) / 2
    return log_weights - logsumexp(log_weights), means


def compute_mixture_log_likelihood(rbm, X):
    log_weights, means = compute_mixture_components(rbm)
    terms = (X[:, None] - means) ** 2 / rbm.variances_ + np.log(2 * np.pi * rbm.variances_)
    return logsumexp(log_weights - terms.sum(axis=2) / 2, axis=1)


def compute_joint_probabilities(machine):
    """Return the probability of every joint state of a Boltzmann machine."""
    S = enumerate_states(len(machine.intercept_))
    log_weights = (S @ machine.weights_ * S).sum(axis=1) / 2 + S @ machine.intercept_
    return np.exp(log_weights - logsumexp(log_weights))


def _randomize_parameters(rbm, X, seed):
    rng = np.random.default_rng(seed)
    rbm.fit(X)
    for name in "components_", "intercept_visible_", "intercept_hidden_":
        setattr(rbm, name, rng.normal(0, 0.8, getattr(rbm, name).shape))
    return rbm


def make_random_bernoulli_rbm(visible_count, hidden_count, seed=0):
    return _randomize_parameters(
        BernoulliRBM(hidden_count, n_iter=0, random_state=seed), np.eye(visible_count), seed
    )


def make_random_gaussian_rbm(visible_count, hidden_count, seed=0):
    rng = np.random.default_rng(seed + 1)
    rbm = _randomize_parameters(
        GaussianRBM(hidden_count, n_iter=0, random_state=seed), rng.normal(0.5, 2, (50, visible_count)), seed
    )
    rbm.variances_ = rng.uniform(0.4, 1.2, visible_count)
    return rbm


def make_random_boltzmann_machine(visible_count, hidden_count, seed=0):
    machine = BoltzmannMachine(hidden_count, n_iter=1, random_state=seed).fit(np.eye(visible_count))
    rng = np.random.default_rng(seed)
    unit_count = visible_count + hidden_count
    upper = np.triu(rng.normal(0, 4 / np.sqrt(unit_count), (unit_count, unit_count)), 1)
    machine.weights_ = upper + upper.T
    machine.intercept_ = rng.normal(0, 0.5, unit_count) - machine.weights_.sum(axis=0) / 2
    return machine
