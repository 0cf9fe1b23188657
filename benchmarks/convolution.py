"""Time convolutional networks: training against PyTorch and JAX, and prediction against ONNX Runtime."""

import math
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.libraries import DISPLAY_NAMES, Fit
from benchmarks.peak_flops import measure_peak_flops
from benchmarks.timing import CORE_COUNT, find_fastest, time_jobs
from benchmarks.training import TARGET_PEAK_FRACTION, compare_losses
from benchmarks.workloads import Array, Weights, make_clusters
from netlet import Adam, Conv2D, Dense, Flatten, MaxPool2D, Network

BATCH_SIZE, CLASS_COUNT = 128, 10
LEARNING_RATE = 1e-4  # a higher rate produces dead ReLU units, whose zeros would overstate netlet's speed


@dataclass(frozen=True)
class ConvBlock:
    """A convolution with ReLU, followed by 2 × 2 max pooling if `pooled` is true."""

    filters: int
    size: int
    padding: str = "valid"
    pooled: bool = True


@dataclass(frozen=True)
class Architecture:
    """A convolutional classifier for images of `shape` (height, width, channels)."""

    shape: tuple[int, int, int]
    blocks: tuple[ConvBlock, ...]
    hidden_sizes: tuple[int, ...]  # dense ReLU layers, before the softmax
    target_speedup: float = 2
    batch_size: int = BATCH_SIZE

    def build_network(self) -> Network:
        """Return the network with seeded initial weights."""
        layers = []
        for block in self.blocks:
            layers.append(Conv2D(block.filters, block.size, "relu", padding=block.padding))
            layers += [MaxPool2D(2)] * block.pooled
        layers += [
            Flatten(),
            *(Dense(units, "relu") for units in self.hidden_sizes),
            Dense(CLASS_COUNT, "softmax"),
        ]
        return Network(layers, self.shape, "cross_entropy", random_state=0)

    @property
    def flops_per_row(self) -> int:
        """Return the FLOPs per training image, including products with zeros.

        Each layer has three matrix products, except that the first layer needs no input gradient.
        """
        architecture = self.build_network().executor.architecture
        product_flops = [
            2 * math.prod(parameters[0].shape) * math.prod(output_shape[:-1])
            for layer, input_shape, output_shape in zip(
                architecture.layers, architecture.shapes, architecture.shapes[1:], strict=False
            )
            if (parameters := layer.get_parameters(input_shape))
        ]
        return 3 * sum(product_flops) - product_flops[0]

    def make_images(self, image_count: int) -> tuple[Array, Array]:
        """Return synthetic images and labels. Each class is a pattern of 4 × 4 tiles plus Gaussian noise."""
        height, width, channels = self.shape
        rng = np.random.default_rng(0)
        tiles, labels = make_clusters(image_count, 16 * channels, CLASS_COUNT)
        X = tiles.reshape(image_count, 4, 4, channels).repeat(height // 4, axis=1).repeat(width // 4, axis=2)
        return (X + rng.standard_normal(X.shape, np.float32)) / 4, labels


ARCHITECTURES = {
    "lenet": Architecture((28, 28, 1), (ConvBlock(6, 5), ConvBlock(16, 5)), (120, 84), 5),
    "two-blocks": Architecture((28, 28, 1), (ConvBlock(32, 3), ConvBlock(64, 3)), (), 2),
    "unpooled": Architecture((28, 28, 1), (ConvBlock(32, 3, pooled=False), ConvBlock(64, 3)), (128,), 2),
    "three-blocks": Architecture((32, 32, 3), tuple(ConvBlock(n, 3, "same") for n in (32, 64, 128)), (), 2),
}


def make_trainer(architecture: Architecture, X: Array, labels: Array) -> Fit:
    """Return netlet's `Fit`. The network and its buffers are allocated once, as JAX compiles once."""
    net = architecture.build_network()
    restore = net.executor.state.take_snapshot()

    def fit(epochs: int) -> Weights:
        restore()
        return net.fit(
            X, labels, optimizer=Adam(LEARNING_RATE), batch_size=BATCH_SIZE, epochs=epochs
        ).get_weights()

    return fit


def benchmark_training(name: str, references: list[str], peak_flops: float, repeats: int) -> None:
    """Print one row: the training time of the architecture `name` in netlet and each reference library."""
    architecture = ARCHITECTURES[name]
    net = ARCHITECTURES[name].build_network()
    X, labels = architecture.make_images(
        BATCH_SIZE * max(4, 8 * 10**9 // (architecture.flops_per_row * BATCH_SIZE))
    )
    initial_weights = net.get_weights()
    jobs = {"netlet": make_trainer(architecture, X, labels)}
    for reference in references:
        make_fits = getattr(import_module("benchmarks.libraries.image_models"), f"make_{reference}_variants")
        fits = make_fits(architecture, X, labels, initial_weights)
        jobs[reference] = fits[find_fastest(fits)]

    def compute_loss(weights: Weights) -> float:
        net.set_weights(weights)
        return net.evaluate(X, labels)

    loss_summary = compare_losses(
        compute_loss(initial_weights), {library: compute_loss(fit(1)) for library, fit in jobs.items()}
    )
    times = {
        library: epoch_seconds / len(X)
        for library, epoch_seconds in time_jobs(jobs, repeats, min_seconds=0.3).items()
    }
    cells = [time * 1e6 for time in times.values()]
    netlet_seconds = times.pop("netlet")
    peak_fraction = architecture.flops_per_row / netlet_seconds / peak_flops
    speedup_cells = markdown.format_speedup(
        min(times.values()) / netlet_seconds,
        architecture.target_speedup,
        force_met=peak_fraction >= TARGET_PEAK_FRACTION,
    )
    markdown.print_row(f"`{name}`", *cells, f"{peak_fraction:.0%}", *speedup_cells, loss_summary)


def benchmark_prediction(repeats: int) -> None:
    """Print the prediction time of LeNet in netlet and ONNX Runtime."""
    from benchmarks.libraries.image_models import make_onnxruntime_variants
    from benchmarks.prediction import compare_prediction

    lenet = ARCHITECTURES["lenet"]
    net = lenet.build_network()
    make_predictors = partial(make_onnxruntime_variants, lenet, weights=net.get_weights())
    compare_prediction(
        "`lenet`",
        net,
        lambda image_count: lenet.make_images(image_count)[0],
        make_predictors,
        {1: 1, 1000: 1},
        repeats,
    )


def main(command: Command) -> None:
    command.add_argument("--peers", nargs="+", choices=["torch", "jax"], default=["torch", "jax"])
    options = command.add_only([*ARCHITECTURES, "prediction"]).add_repeats().parse_arguments()
    if names := [name for name in options.only if name in ARCHITECTURES]:
        peak_flops = measure_peak_flops(CORE_COUNT)
        markdown.print_header(
            f"Training: µs per image on {CORE_COUNT} cores, peak {peak_flops / 1e9:.0f} GFLOP/s",
            *["Network", "netlet", *map(DISPLAY_NAMES.get, options.peers)],
            *["Fraction of peak", "Speedup", "Target", "Met", "Loss"],
        )
        for name in names:
            benchmark_training(name, options.peers, peak_flops, options.repeats)
    if "prediction" in options.only:
        benchmark_prediction(options.repeats)
