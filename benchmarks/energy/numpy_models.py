"""Reference implementations of the energy models in NumPy, vectorized over rows, for timing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit, logsumexp, softmax

ROWS_PER_BLOCK = 4096  # keeps temporary arrays in the cache


def _make_row_slices(row_count: int) -> list[slice]:
    return [
        slice(start, min(start + ROWS_PER_BLOCK, row_count)) for start in range(0, row_count, ROWS_PER_BLOCK)
    ]


# Hopfield networks, from patterns of 0 and 1


def _zero_diagonal(W: np.ndarray) -> np.ndarray:
    np.fill_diagonal(W, 0)
    return W


def compute_hebb_weights(X: np.ndarray) -> np.ndarray:
    """Return the weights of the Hebbian rule."""
    S = 2 * X - 1
    return _zero_diagonal(S.T @ S / X.shape[1])


def compute_storkey_weights(X: np.ndarray) -> np.ndarray:
    """Return the weights of Storkey's rule."""
    W, n = np.zeros((X.shape[1],) * 2), X.shape[1]
    for s in 2 * X - 1:
        pair = np.array([s, (s / 2 - W @ s) / n])
        W *= 1 + 2 / n
        W += pair.T @ pair[::-1]
        _zero_diagonal(W)
    return W


def compute_projection_weights(X: np.ndarray) -> np.ndarray:
    """Return the weights of the projection (pseudoinverse) rule."""
    S = 2.0 * X.astype(float) - 1
    return _zero_diagonal(np.linalg.pinv(S) @ S)


def recall_patterns(W: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Update one unit at a time, for all unconverged probes together, and return the fixed points."""
    result = np.empty(probes.shape, bool)
    for rows in _make_row_slices(len(probes)):
        states = np.where(probes[rows].T.copy(), 1.0, -1.0)
        unconverged = np.arange(states.shape[1])
        while len(unconverged):
            S = states.take(unconverged, axis=1)
            for unit in range(len(W)):
                S[unit, S[unit] * (W[unit] @ S) < -1e-9] *= -1
            changed = (states[:, unconverged] != S).any(axis=0)
            states[:, unconverged] = S
            unconverged = unconverged[changed]
        result[rows] = states.T > 0
    return result


def compute_energy(W: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return the Hopfield energy of each row of `X`."""
    spins = (2.0 * X[rows] - 1 for rows in _make_row_slices(len(X)))
    return np.concatenate([-0.5 * np.einsum("ij,ij->i", S, S @ W) for S in spins])


# Boltzmann machines


def _enumerate_states(unit_count: int) -> np.ndarray:
    """Return all binary states, with shape (2**unit_count, unit_count)."""
    return (np.arange(2**unit_count)[:, None] >> np.arange(unit_count) & 1).astype(float)


def _encode_states(X: np.ndarray) -> np.ndarray:
    """Return the index in `_enumerate_states` of each binary row of `X`."""
    return (X @ 2.0 ** np.arange(X.shape[1], dtype=np.float32)).astype(int)


def _compute_log_marginals(W: np.ndarray, b: np.ndarray, visible_count: int) -> np.ndarray:
    """Return the log probability of every visible state."""
    S = _enumerate_states(len(b))
    log_weights = logsumexp(np.einsum("ij,ij->i", S, S @ W / 2 + b).reshape(-1, 2**visible_count), axis=0)
    return log_weights - logsumexp(log_weights)


def compute_log_likelihood(W: np.ndarray, b: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return the exact log likelihood of each row of `X`."""
    return _compute_log_marginals(W, b, X.shape[1])[_encode_states(X)]


def complete_rows(W: np.ndarray, b: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Replace each row of `X` by the most probable visible state that matches its non-NaN elements."""
    visible_count, is_missing = X.shape[1], np.isnan(X)
    keys, inverse_indices = np.unique(
        _encode_states(~is_missing) << visible_count | _encode_states(X == 1), return_inverse=True
    )
    ranked = np.argsort(-_compute_log_marginals(W, b, visible_count))
    is_match = ranked & (keys[:, None] >> visible_count) == keys[:, None] & (2**visible_count - 1)
    return _enumerate_states(visible_count)[ranked[is_match.argmax(axis=1)][inverse_indices]]


def fit_by_enumeration(X: np.ndarray, hidden_count: int, iteration_count: int) -> None:
    """Maximize the exact likelihood with L-BFGS, from four initializations."""
    visible_count, rng = X.shape[1], np.random.default_rng(0)
    S = 2 * _enumerate_states(visible_count + hidden_count) - 1
    frequencies = np.bincount(_encode_states(X), minlength=2**visible_count) / len(X)
    S = np.column_stack([S, np.ones(len(S))])
    edge_indices = np.tril_indices(S.shape[1], -1)

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        (J := np.zeros((S.shape[1],) * 2))[edge_indices] = parameters
        exponents = np.einsum("ij,ij->i", S, S @ J).reshape(-1, 2**visible_count)
        sums = (E := np.exp(exponents - exponents.max())).sum(axis=0)
        probability_differences = (E * (1 / sums.sum() - frequencies / sums)).ravel()
        return np.log(sums.sum()) - frequencies @ np.log(sums), ((S.T * probability_differences) @ S)[
            edge_indices
        ]

    for _ in range(4):
        initial_parameters = rng.normal(0, 0.3, len(edge_indices[0]))
        minimize(
            compute_loss_and_gradient,
            initial_parameters,
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": iteration_count, "ftol": 1e-7},
        )


def _run_gibbs_sweep(
    W: np.ndarray, b: np.ndarray, S: np.ndarray, first_unit: int, rng: Any, temperatures: Any = 1
) -> None:
    """Run one Gibbs sweep over the units from `first_unit` on. `S` is binary, with shape (units, chains)."""
    u = rng.random((len(b) - first_unit, S.shape[1]), np.float32)
    for unit, threshold in enumerate(
        np.log((u + 2**-25) / (1 - u)) * temperatures - b[first_unit:, None], first_unit
    ):
        np.greater(W[unit] @ S, threshold, out=S[unit], casting="unsafe")


def sample_boltzmann(W: np.ndarray, b: np.ndarray, n: int, step_count: int) -> np.ndarray:
    """Return the states of `n` chains after `step_count` Gibbs sweeps."""
    rng, W, b, result = np.random.default_rng(0), W.astype("f4"), b.astype("f4"), np.empty((n, len(b)))
    for rows in _make_row_slices(n):
        S = np.ones((len(b), len(result[rows])), np.float32)
        for _ in range(step_count):
            _run_gibbs_sweep(W, b, S, 0, rng)
        result[rows] = S.T
    return result


def fit_with_tempering(
    X: np.ndarray, hidden_count: int, step_count: int, batch_size: int = 100, temperature_count: int = 4
) -> None:
    """Train with as many chains and sweeps as netlet, but with plain SGD and no replica exchange."""
    rng = np.random.default_rng(0)
    row_count, visible_count = X.shape
    n = X.shape[1] + hidden_count
    W = np.zeros((n, n), "f4")
    b = np.zeros(n, "f4")
    chain_states = np.ones((n, batch_size * temperature_count), "f4")
    temperatures = np.repeat(
        1 / (1 - np.arange(temperature_count, dtype="f4") / (temperature_count + 1)), batch_size
    )
    clamped_states = chain_states[:, :batch_size].copy()
    b[:visible_count] = logit((X.sum(axis=0) + 1) / (row_count + 2))
    for _ in range(step_count):
        clamped_states[:visible_count] = X[rng.integers(row_count, size=batch_size)].T
        for _ in range(2):
            _run_gibbs_sweep(W, b, clamped_states, visible_count, rng)
            _run_gibbs_sweep(W, b, chain_states, 0, rng, temperatures)
        update = (
            0.01
            / batch_size
            * (
                clamped_states @ clamped_states.T
                - chain_states[:, :batch_size] @ chain_states[:, :batch_size].T
            )
        )
        b += update.diagonal()
        W += _zero_diagonal(update)


# Restricted Boltzmann machines


def _sample_bernoulli(z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample Bernoulli(sigmoid(z)) with NumPy's tanh, which is several times faster than SciPy's expit."""
    return (2 * rng.random(z.shape, np.float32) - 1 < np.tanh(z / 2)).astype(np.float32)


def sample_rbm_stack(rbms: Sequence[Any], n: int, step_count: int) -> np.ndarray:
    """Run `n` Gibbs chains in the top RBM, then sample downward once through each RBM."""
    rng, top = np.random.default_rng(0), rbms[-1]

    def sample_visible(rbm: Any, h: np.ndarray) -> np.ndarray:
        z = h @ rbm.components_.astype("f4")
        b = rbm.intercept_visible_.astype("f4")
        if not hasattr(rbm, "variances_"):
            return _sample_bernoulli(z + b, rng)
        std = np.sqrt(rbm.variances_, dtype="f4")
        return (z * std + rng.standard_normal(z.shape, np.float32)) * std + b

    result = np.empty((n, rbms[0].n_features_in_))
    W = top.components_.T.astype("f4")
    c = top.intercept_hidden_.astype("f4")
    for rows in _make_row_slices(n):
        h = np.zeros((len(result[rows]), len(c)), np.float32)
        for _ in range(step_count):
            h = _sample_bernoulli(sample_visible(top, h) @ W + c, rng)
        for rbm in reversed(rbms):
            h = sample_visible(rbm, h)
        result[rows] = h
    return result


def sample_rbm_exactly(rbm: Any, n: int) -> np.ndarray:
    """Return `n` exact samples, by enumerating the hidden states."""
    rng = np.random.default_rng(0)
    H = _enumerate_states(len(rbm.components_))
    Z = (H @ rbm.components_ + rbm.intercept_visible_).astype(np.float32)
    probabilities = softmax(H @ rbm.intercept_hidden_ + np.logaddexp(0, Z).sum(axis=1))
    return _sample_bernoulli(Z[rng.choice(len(H), n, p=probabilities)], rng).astype(np.uint8)


def estimate_log_partition(rbm: Any, n: int, step_count: int) -> float:
    """Estimate ln Z by annealed importance sampling, with the same estimator as netlet."""
    rng = np.random.default_rng(0)
    W = rbm.components_
    b = rbm.intercept_visible_
    c = rbm.intercept_hidden_
    b0, c0 = (logit(p.clip(1e-4, 1 - 1e-4)).astype(np.float32) for p in (rbm.mean_, rbm.activity_))
    v = _sample_bernoulli(np.tile(b0, (n, 1)), rng)
    log_weights = np.zeros(n)
    for step in range(step_count):
        z = v @ W.T + (c - c0)
        h = _sample_bernoulli(c0 + step / step_count * z, rng)
        log_weights += (v @ (b - b0) + np.einsum("ij,ij->i", h, z)) / step_count
        v = _sample_bernoulli(b0 + (step + 1) / step_count * (h @ W + (b - b0)), rng)
    return logsumexp(log_weights) - np.log(n) + np.logaddexp(0, np.append(b0, c0)).sum()
