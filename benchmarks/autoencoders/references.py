"""`Autoencoder`'s default network in JAX and PyTorch: SiLU, a linear latent layer, cross-entropy, AdamW."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.timing import THREAD_COUNTS, Job
from benchmarks.workloads import split_into_layers
from netlet import Autoencoder

BATCH_SIZE, LEARNING_RATE = Autoencoder.batch_size, 0.001


def count_flops_per_row(sizes: tuple[int, ...]) -> int:
    """Return the FLOPs per training row: three products per layer, minus the first input gradient."""
    return sum(12 * n * m for n, m in pairwise(sizes)) - 2 * sizes[0] * sizes[1]


def _make_initial_weights(sizes: tuple[int, ...]) -> list[np.ndarray]:
    """Return seeded weights and biases for the encoder `sizes` and the mirrored decoder."""
    rng = np.random.default_rng(0)
    shapes = pairwise((*sizes, *sizes[-2::-1]))
    return [rng.normal(0, n**-0.5, shape).astype(np.float32) for n, m in shapes for shape in [(n, m), m]]


def _compute_logits(weights: list[Any], x: Any, affine: Any, silu: Any) -> Any:
    """Return the output logits, using a library's `affine(b, x, W)` and `silu(x)`."""
    for index, (W, b) in enumerate(split_into_layers(weights), 1):
        x = affine(b, x, W)
        x = silu(x) if index % (len(weights) // 4) else x  # the latent and output layers are linear
    return x


def make_torch_variants(X: np.ndarray, sizes: tuple[int, ...], batch_size: int = BATCH_SIZE) -> list[Job]:
    """Return PyTorch training jobs, one per thread count."""
    import torch
    from torch.nn import functional

    data = torch.from_numpy(X)
    initial_weights = _make_initial_weights(sizes)

    def fit(thread_count: int, epochs: int) -> None:
        torch.set_num_threads(thread_count)
        torch.set_flush_denormal(True)
        weights = [torch.tensor(array, requires_grad=True) for array in initial_weights]
        optimizer = torch.optim.AdamW(weights, LEARNING_RATE, fused=True)
        for _ in range(epochs):
            for row_indices in torch.randperm(len(X)).split(batch_size):
                x = data.index_select(0, row_indices)
                z = _compute_logits(weights, x, torch.addmm, functional.silu)
                optimizer.zero_grad()
                (functional.binary_cross_entropy_with_logits(z, x, reduction="sum") / batch_size).backward()
                optimizer.step()
        torch.set_flush_denormal(False)

    return [partial(fit, thread_count) for thread_count in THREAD_COUNTS]


def make_jax_variants(X: np.ndarray, sizes: tuple[int, ...], batch_size: int = BATCH_SIZE) -> list[Job]:
    """Return JAX training jobs, one per unroll factor."""
    from benchmarks.libraries.jax_adapter import jax, jnp, optax  # the import sets XLA's flags

    data = jnp.asarray(X)
    initial_weights = _make_initial_weights(sizes)
    optimizer = optax.adamw(LEARNING_RATE)

    def compute_loss(weights: list[Any], x: Any) -> Any:
        z = _compute_logits(weights, x, lambda b, x, W: x @ W + b, jax.nn.silu)
        return optax.sigmoid_binary_cross_entropy(z, x).sum() / batch_size

    @partial(jax.jit, donate_argnums=0, static_argnums=3)
    def run_epoch(state: Any, data: Any, order: Any, unroll: int) -> Any:
        def run_step(state: Any, row_indices: Any) -> tuple[Any, None]:
            updates, moments = optimizer.update(
                jax.grad(compute_loss)(state[0], data[row_indices]), state[1], state[0]
            )
            return (optax.apply_updates(state[0], updates), moments), None

        return jax.lax.scan(run_step, state, order, unroll=unroll)[0]

    def fit(unroll: int, epochs: int) -> None:
        rng = np.random.default_rng(0)
        weights = [jnp.array(array) for array in initial_weights]
        state = weights, optimizer.init(weights)
        for _ in range(epochs):
            state = run_epoch(
                state, data, rng.permutation(len(X)).astype(np.int32).reshape(-1, batch_size), unroll
            )
        jax.block_until_ready(state)

    return [partial(fit, unroll) for unroll in (1, 2)]
