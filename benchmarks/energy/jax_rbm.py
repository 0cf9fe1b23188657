"""Persistent contrastive divergence in JAX, as in scikit-learn. An epoch is one compiled `lax.scan`."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from benchmarks.libraries.jax_adapter import jax, jnp, optax  # importing the adapter sets XLA's flags


def _sample_uniform(key: jax.Array, shape: tuple[int, int]) -> jax.Array:
    """Return uniform numbers from a counter hash, as netlet does. This is much faster than `jax.random`."""
    x = (jnp.arange(shape[0] * shape[1], dtype=jnp.uint32).reshape(shape) * jnp.uint32(0x9E3779B9)) ^ key
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return (x >> 8).astype(jnp.float32) * 2.0**-24


Fit = Callable[..., list[np.ndarray]]
"""A function of an epoch count, and optionally other rows of the same shape, that returns W, b and c."""


def make_bernoulli_variants(X: np.ndarray, n_hidden: int, batch_size: int) -> list[Fit]:
    """Return Bernoulli RBM trainers that differ in the layout of their matrix products."""
    X_device = jnp.asarray(X)
    return [
        _make_bernoulli_trainer(X_device, n_hidden, batch_size, *layout)
        for layout in product((False, True), repeat=2)
    ]


def make_dbn_variants(
    X: np.ndarray, sizes: tuple[int, int], batch_size: int
) -> list[Callable[[int], object]]:
    """Return trainers of a two-layer DBN."""
    X_device = jnp.asarray(X)
    compute_features = jax.jit(lambda X, W, _, c: jax.nn.sigmoid(X @ W + c))

    def fit(fit_lower: Fit, fit_upper: Fit, epochs: int) -> object:
        return fit_upper(epochs, compute_features(X_device, *fit_lower(epochs)))

    upper_fits = make_bernoulli_variants(np.zeros((len(X), sizes[0]), X.dtype), sizes[1], batch_size)
    return [
        partial(fit, *pair)
        for pair in zip(make_bernoulli_variants(X, sizes[0], batch_size), upper_fits, strict=True)
    ]


def _make_epoch_runner(run_step: Callable, batch_size: int) -> Callable[[tuple, jax.Array, int], tuple]:
    """Return `run_epochs(state, X, epochs)`. `run_step(state, x, keys)` must return the next state."""

    @partial(jax.jit, donate_argnums=0)
    def run_epoch(state: tuple, X: jax.Array, *step_inputs: jax.Array) -> tuple:
        return jax.lax.scan(
            lambda state, inputs: (run_step(state, X[inputs[0]], inputs[1]), None), state, step_inputs
        )[0]

    def run_epochs(state: tuple, X: jax.Array, epochs: int) -> tuple:
        rng, n = np.random.default_rng(0), len(X)
        for _ in range(epochs):
            order = (
                rng.permutation(n)[: n // batch_size * batch_size].astype(np.int32).reshape(-1, batch_size)
            )
            state = run_epoch(state, X, order, rng.integers(2**32, size=(len(order), 2), dtype=np.uint32))
        return jax.device_get(state)

    return run_epochs


def _make_initial_state(shape: tuple[int, int], n_visible: int, n_hidden: int, batch_size: int) -> tuple:
    """Return the initial W, b, c and hidden states of the chains."""
    W = jnp.array(np.random.default_rng(0).normal(0, 0.01, shape), jnp.float32)
    return W, *map(jnp.zeros, (n_visible, n_hidden, (batch_size, n_hidden)))


def _make_bernoulli_trainer(
    X_device: jax.Array, n_hidden: int, batch_size: int, transposed: bool, concatenated: bool
) -> Fit:
    """Return a trainer. `transposed` stores W transposed; `concatenated` merges both phases' products."""
    learning_rate, n_visible = 0.1 / batch_size, X_device.shape[1]

    def run_step(state: tuple, x: jax.Array, keys: jax.Array) -> tuple:
        W_stored, b, c, h = state
        W = W_stored.T if transposed else W_stored
        v = (_sample_uniform(keys[0], x.shape) < jax.nn.sigmoid(h @ W.T + b)).astype(x.dtype)
        visible = jnp.concatenate([x, v])
        if concatenated:
            p, q = jnp.split(jax.nn.sigmoid(visible @ W + c), 2)
        else:
            p, q = jax.nn.sigmoid(x @ W + c), jax.nn.sigmoid(v @ W + c)
        signed = learning_rate * jnp.concatenate([p, -q])
        W_stored += signed.T @ visible if transposed else visible.T @ signed
        h = (_sample_uniform(keys[1], q.shape) < q).astype(x.dtype)
        return W_stored, b + learning_rate * (x - v).sum(0), c + signed.sum(0), h

    run_epochs = _make_epoch_runner(run_step, batch_size)
    shape = (n_hidden, n_visible) if transposed else (n_visible, n_hidden)

    def fit(epochs: int, X: jax.Array = X_device) -> list[np.ndarray]:
        W, b, c, _ = run_epochs(_make_initial_state(shape, n_visible, n_hidden, batch_size), X, epochs)
        return [W.T if transposed else W, b, c]

    return fit


def make_gaussian_variants(X: np.ndarray, n_hidden: int, batch_size: int) -> list[Callable[[int], object]]:
    """Return a Gaussian RBM trainer that uses Adam on standardized rows. netlet also learns the variances."""
    X_device = jnp.asarray(X)
    optimizer = optax.adam(1e-3)
    n_visible = X.shape[1]

    def run_step(state: tuple, x: jax.Array, keys: jax.Array) -> tuple:
        (W, b, c), h, moments = state
        noise = 2**0.5 * jax.lax.erf_inv(2 * _sample_uniform(keys[0], x.shape) - (1 - 2.0**-24))
        visible = jnp.concatenate([x, v := h @ W.T + b + noise])
        p, q = jnp.split(jax.nn.sigmoid(visible @ W + c), 2)
        signed = jnp.concatenate([-p, q])
        updates, moments = optimizer.update((visible.T @ signed, (v - x).sum(0), signed.sum(0)), moments)
        return (
            optax.apply_updates((W, b, c), updates),
            (_sample_uniform(keys[1], q.shape) < q).astype(x.dtype),
            moments,
        )

    run_epochs = _make_epoch_runner(run_step, batch_size)

    def fit(epochs: int) -> object:
        *weights, h = _make_initial_state((n_visible, n_hidden), n_visible, n_hidden, batch_size)
        return run_epochs((tuple(weights), h, optimizer.init(tuple(weights))), X_device, epochs)

    return [fit]
