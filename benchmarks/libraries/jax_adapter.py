"""Dense training in JAX. An epoch is one compiled `lax.scan` with donated state."""

import os
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.libraries import Fit
from benchmarks.workloads import Task, Weights, split_into_layers

# Use 512-bit vectors, and compile the loop as one kernel where possible; by default XLA does so only for
# loops that access a few hundred bytes. The flags are read at JAX's first computation.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_prefer_vector_width=512"
    " --xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000",
)
jax.config.update("jax_platforms", "cpu")


def make_variants(task: Task) -> list[Fit]:
    """Return variants that gather rows per step or per epoch, and run Adam per array or on a flat vector."""
    with jax.enable_x64(task.X.dtype == float):
        make_trainer = partial(_make_trainer, task, jnp.asarray(task.X), jnp.asarray(task.T))
    learning_rate = task.workload.learning_rate
    if task.workload.is_online:
        return [
            make_trainer(optax.sgd(learning_rate), gather_per_epoch, unroll)
            for gather_per_epoch in (False, True)
            for unroll in (1, 2)
        ]
    return [
        make_trainer(optax.adam(learning_rate), gather_per_epoch=False, unroll=1),
        make_trainer(optax.adam(learning_rate), gather_per_epoch=True, unroll=2),
        make_trainer(optax.flatten(optax.adam(learning_rate)), gather_per_epoch=True, unroll=2),
    ]


def _make_trainer(
    task: Task,
    X: jax.Array,
    T: jax.Array,
    optimizer: optax.GradientTransformation,
    gather_per_epoch: bool,
    unroll: int,
) -> Fit:
    workload = task.workload

    def compute_loss(weights: Weights, x: jax.Array, t: jax.Array) -> jax.Array:
        for W, b in split_into_layers(weights):
            z = x @ W + b
            x = jax.nn.sigmoid(z) if workload.is_online else jax.nn.relu(z)
        if workload.is_online:
            return 0.5 * jnp.square(x - t).sum()
        if workload.is_regression:
            return 0.5 * jnp.square(z - t).mean()
        return optax.softmax_cross_entropy_with_integer_labels(z, t).mean()

    def run_step(state: Any, batch: tuple[jax.Array, jax.Array]) -> tuple[Any, None]:
        weights, moments = state
        updates, moments = optimizer.update(jax.grad(compute_loss)(weights, *batch), moments)
        return (optax.apply_updates(weights, updates), moments), None

    @partial(jax.jit, donate_argnums=0)
    def run_epoch(state: Any, X: jax.Array, T: jax.Array, order: jax.Array) -> Any:
        scan = partial(jax.lax.scan, unroll=unroll)
        if gather_per_epoch:
            return scan(run_step, state, (X[order], T[order]))[0]
        return scan(
            lambda state, row_indices: run_step(state, (X[row_indices], T[row_indices])), state, order
        )[0]

    def fit(epochs: int) -> Weights:
        rng = np.random.default_rng(0)  # `jax.random.permutation` sorts, which is far slower
        with jax.enable_x64(X.dtype == float):
            weights = [jnp.array(array) for array in task.weights]
            state = weights, optimizer.init(weights)
            for _ in range(epochs):
                order = rng.permutation(len(X)).astype(np.int32)
                state = run_epoch(
                    state, X, T, order if workload.is_online else order.reshape(-1, workload.batch_size)
                )
            return jax.device_get(state[0])

    return fit
