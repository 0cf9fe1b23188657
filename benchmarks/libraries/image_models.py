"""Convolutional networks in the reference libraries. The fastest variant of each library is timed."""

from functools import partial

import numpy as np

from benchmarks.convolution import LEARNING_RATE, Architecture
from benchmarks.libraries import Fit
from benchmarks.timing import CORE_COUNT
from benchmarks.workloads import Array, Weights, split_into_layers

HWIO_TO_OIHW, OIHW_TO_HWIO = (3, 2, 0, 1), (2, 3, 1, 0)  # kernel axis permutations; netlet uses HWIO


def make_torch_variants(
    architecture: Architecture, X: Array, labels: Array, initial_weights: Weights
) -> list[Fit]:
    """Return PyTorch's variants: channels last, fused Adam, no `DataLoader`, and ReLU after pooling."""
    import torch
    from torch.nn import functional

    images, targets = torch.from_numpy(X), torch.from_numpy(labels)

    def to_tensor(array: Array) -> torch.Tensor:
        if array.ndim < 4:
            return torch.tensor(array)
        return torch.tensor(array).permute(HWIO_TO_OIHW).clone(memory_format=torch.channels_last)

    def fit(epochs: int) -> Weights:
        torch.set_num_threads(CORE_COUNT)
        torch.manual_seed(0)
        weights = [to_tensor(array).requires_grad_() for array in initial_weights]
        optimizer = torch.optim.Adam(weights, LEARNING_RATE, fused=True)
        *hidden, (W_out, b_out) = split_into_layers(weights)
        torch.set_flush_denormal(True)
        for _ in range(epochs):
            for row_indices in torch.randperm(len(X)).split(architecture.batch_size):
                x = images.index_select(0, row_indices).permute(0, 3, 1, 2)
                for block, (W, b) in zip(architecture.blocks, hidden, strict=False):
                    x = functional.conv2d(x, W, b, padding=block.size // 2 * (block.padding == "same"))
                    x = torch.relu_(functional.max_pool2d(x, 2) if block.pooled else x)
                x = x.permute(0, 2, 3, 1).flatten(1)
                for W, b in hidden[len(architecture.blocks) :]:
                    x = torch.relu_(torch.addmm(b, x, W))
                loss = functional.cross_entropy(
                    torch.addmm(b_out, x, W_out), targets.index_select(0, row_indices)
                )
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        torch.set_flush_denormal(False)
        return [(w.permute(OIHW_TO_HWIO) if w.ndim == 4 else w).detach().numpy() for w in weights]

    return [fit]


def make_jax_variants(
    architecture: Architecture, X: Array, labels: Array, initial_weights: Weights
) -> list[Fit]:
    """Return JAX's variants. Python calls one compiled step, since convolutions are slower in `lax.scan`."""
    from benchmarks.libraries.jax_adapter import jax, jnp, optax

    images = jnp.asarray(X)
    targets = jnp.asarray(labels)
    optimizer = optax.adam(LEARNING_RATE)

    def pool_by_window(x):
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")

    def pool_by_reshaping(x):
        n, height, width, channels = x.shape
        cropped = x[:, : height // 2 * 2, : width // 2 * 2]
        return cropped.reshape(n, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))

    def compute_loss(weights, pool, x, t):
        *hidden, (W_out, b_out) = split_into_layers(weights)
        for block, (W, b) in zip(architecture.blocks, hidden, strict=False):
            x = jax.lax.conv_general_dilated(
                x, W, (1, 1), block.padding.upper(), dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = jax.nn.relu((pool(x) if block.pooled else x) + b)
        x = x.reshape(len(x), -1)
        for W, b in hidden[len(architecture.blocks) :]:
            x = jax.nn.relu(x @ W + b)
        return optax.softmax_cross_entropy_with_integer_labels(x @ W_out + b_out, t).mean()

    @partial(jax.jit, static_argnums=0, donate_argnums=(1, 2))
    def run_step(pool, weights, moments, images, targets, row_indices):
        updates, moments = optimizer.update(
            jax.grad(compute_loss)(weights, pool, images[row_indices], targets[row_indices]), moments
        )
        return optax.apply_updates(weights, updates), moments

    def fit(pool, epochs: int) -> Weights:
        rng = np.random.default_rng(0)
        weights = [jnp.array(array) for array in initial_weights]
        moments = optimizer.init(weights)
        for _ in range(epochs):
            for row_indices in rng.permutation(len(X)).astype(np.int32).reshape(-1, architecture.batch_size):
                weights, moments = run_step(pool, weights, moments, images, targets, row_indices)
        return jax.device_get(weights)

    return [partial(fit, pool) for pool in (pool_by_window, pool_by_reshaping)]


def make_onnxruntime_variants(
    architecture: Architecture, X: Array, weights: Weights, reuse_output: bool = True
) -> list:
    """Return ONNX Runtime's predictors, with images and weights converted to channels first in advance."""
    from onnx import helper

    from benchmarks.libraries.onnxruntime_adapter import make_predictors

    nodes = []
    arrays = list(weights)
    source = "X"
    block_count = len(architecture.blocks)
    for k, block in zip(range(0, 2 * block_count, 2), architecture.blocks, strict=True):
        arrays[k] = weights[k].transpose(HWIO_TO_OIHW)
        pads = [block.size // 2 * (block.padding == "same")] * 4
        nodes.append(helper.make_node("Conv", [source, f"P{k}", f"P{k + 1}"], [f"Z{k}"], pads=pads))
        nodes.append(helper.make_node("Relu", [f"Z{k}"], [source := f"H{k}"]))
        if block.pooled:
            window = {"kernel_shape": [2, 2], "strides": [2, 2]}
            nodes.append(helper.make_node("MaxPool", [source], [source := f"M{k}"], **window))
    nodes.append(helper.make_node("Flatten", [source], ["flat"]))
    W = weights[2 * block_count]
    arrays[2 * block_count] = (
        W.reshape(-1, architecture.blocks[-1].filters, W.shape[1]).swapaxes(0, 1).reshape(W.shape)
    )
    return make_predictors(
        arrays, np.ascontiguousarray(X.transpose(0, 3, 1, 2)), nodes, reuse_output=reuse_output
    )
