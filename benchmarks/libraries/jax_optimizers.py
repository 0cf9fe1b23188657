"""Train a SiLU regression network in JAX with Optax's Adam or Muon. The steps run in a compiled loop."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.libraries import jax_adapter  # noqa: F401 (it sets XLA's flags)
from benchmarks.workloads import Weights, split_into_layers
from netlet.utils.typing import Array

_CHUNK_STEP_COUNT = 2000  # steps per compiled call; a fixed shape lets one compilation serve every run


def _compute_loss(weights: Weights, x: jax.Array, t: jax.Array) -> jax.Array:
    for W, b in split_into_layers(weights):
        z = x @ W + b
        x = jax.nn.silu(z)
    return 0.5 * jnp.square(z - t).mean()


def _create_optimizer(
    name: str, beta2: float, learning_rate: Any, step_count: Any
) -> optax.GradientTransformation:
    def compute_rate(step: jax.Array) -> jax.Array:
        return learning_rate * (1 - step / step_count)

    if name == "adam":
        return optax.adam(compute_rate, b2=beta2)
    return optax.contrib.muon(compute_rate, adam_b2=beta2, consistent_rms=0.2)


def create_trainer(
    optimizer_name: str, beta2: float, initial_weights: Weights, X: Array, T: Array, batch_size: int
) -> Callable[[float, int], Weights]:
    """Return `train(learning_rate, step_count)`, which returns the trained weights."""
    inputs, targets = jnp.asarray(X), jnp.asarray(T)

    @jax.jit
    def run_steps(state: Any, batches: jax.Array, count: int, learning_rate: float, step_count: int) -> Any:
        optimizer = _create_optimizer(optimizer_name, beta2, learning_rate, step_count)

        def run_step(index: int, state: Any) -> Any:
            (weights, moments), rows = state, batches[index]
            gradients = jax.grad(_compute_loss)(weights, inputs[rows], targets[rows])
            updates, moments = optimizer.update(gradients, moments, weights)
            return optax.apply_updates(weights, updates), moments

        return jax.lax.fori_loop(0, count, run_step, state)

    weights = [jnp.asarray(array) for array in initial_weights]
    initial_state = weights, _create_optimizer(optimizer_name, beta2, 0.0, 1).init(weights)

    def train(learning_rate: float, step_count: int) -> Weights:
        rng, state = np.random.default_rng(0), initial_state
        chunk_size = _CHUNK_STEP_COUNT * batch_size
        epochs = np.tile(np.arange(len(X), dtype=np.int32), (-(-chunk_size // len(X)), 1))
        for start in range(0, step_count, _CHUNK_STEP_COUNT):
            batches = rng.permuted(epochs, axis=1).ravel()[:chunk_size].reshape(-1, batch_size)
            state = run_steps(
                state, batches, min(_CHUNK_STEP_COUNT, step_count - start), learning_rate, step_count
            )
        return jax.device_get(state[0])

    return train
