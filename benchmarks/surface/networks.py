"""Benchmark cases for `Network`, convolutional networks and the autoencoder."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.autoencoders import references as autoencoder_references
from benchmarks.convolution import CLASS_COUNT, Architecture, ConvBlock
from benchmarks.libraries import DISPLAY_NAMES, image_models, make_variants, netlet_adapter
from benchmarks.surface import forward
from benchmarks.surface.case import SMALL_ROW_COUNT, Call, Case, Comparison, choose_epoch_count
from benchmarks.surface.inputs import FORMAT_CONVERTERS, convert_frame, make_labeled_data
from benchmarks.workloads import Task, Workload, make_initial_weights
from netlet import Adam, Autoencoder, ConvClassifier

COLOR_ARCHITECTURE = Architecture((12, 8, 3), (ConvBlock(20, 3),), (45,), batch_size=100)
CLASSIFIER_ARCHITECTURE = Architecture(
    (12, 12, 1), (ConvBlock(16, 3, "same"), ConvBlock(32, 3, "same")), (), batch_size=50
)
AUTOENCODER_BATCH_SIZE = 100


def make_dense_task(shape: str, input_format: str, row_count: int) -> tuple[object, Task]:
    """Return the features in `input_format`, and the equivalent task for the reference libraries."""
    workload = Workload.parse(shape)
    workload = replace(workload, batch_size=min(workload.batch_size, row_count))
    X, y = make_labeled_data(row_count, workload.sizes[0], workload.sizes[-1], input_format)
    return X, Task(
        workload, convert_frame(X), y, make_initial_weights(workload.sizes, convert_frame(X).dtype)
    )


def make_dense_references(task: Task, epochs: int) -> dict[str, list[Call]]:
    """Return the reference calls. PyTorch is omitted for small batches, where it is ten times slower."""
    libraries = (
        ["jax", "torch"] if task.workload.batch_size * task.workload.flops_per_row > 10**7 else ["jax"]
    )
    libraries += ["fann"] * task.workload.is_online
    return {
        DISPLAY_NAMES[name]: [partial(fit, epochs) for fit in make_variants(name, task)] for name in libraries
    }


def count_dense_flops(task: Task, epochs: int) -> float:
    return task.workload.flops_per_row * len(task.X) * epochs * task.X.itemsize / 4


def build_network_fit(shape: str, input_format: str, row_count: int) -> Comparison:
    X, task = make_dense_task(shape, input_format, row_count)
    epochs = choose_epoch_count(row_count)
    netlet_call = partial(netlet_adapter.make_trainer(replace(task, X=X), None), epochs)
    return Comparison(netlet_call, make_dense_references(task, epochs), count_dense_flops(task, epochs))


def build_network_predict(shape: str, input_format: str, row_count: int) -> Comparison:
    X, task = make_dense_task(f"{shape}:{SMALL_ROW_COUNT}", input_format, row_count)
    net, weights = netlet_adapter.build_network(task), task.weights
    activations = [layer.activation for layer in net.layers]
    return Comparison(
        partial(net.predict, X), forward.make_reference_calls(X, weights[::2], weights[1::2], activations)
    )


def build_image_fit(architecture: Architecture, row_count: int) -> Comparison:
    """Compare image training. Only `ConvClassifier` has the extra cost of batch normalization and dropout."""
    X, y = architecture.make_images(row_count)
    epochs = -(-choose_epoch_count(row_count) // 5)
    batch_size = architecture.batch_size
    fits = image_models.make_torch_variants(architecture, X, y, architecture.build_network().get_weights())

    def fit_netlet() -> object:
        if architecture is CLASSIFIER_ARCHITECTURE:
            return ConvClassifier(epochs=epochs, batch_size=batch_size, random_state=0).fit(X, y)
        return architecture.build_network().fit(X, y, Adam(1e-4), batch_size=batch_size, epochs=epochs)

    return Comparison(
        fit_netlet,
        {"PyTorch": [partial(fit, epochs) for fit in fits]},
        architecture.flops_per_row * row_count * epochs,
    )


def build_image_predict(architecture: Architecture, row_count: int) -> Comparison:
    X, _ = architecture.make_images(row_count)
    net = architecture.build_network()
    netlet_call = net.predict
    if architecture is CLASSIFIER_ARCHITECTURE:
        netlet_call = (
            ConvClassifier(epochs=1)
            .fit(X[:SMALL_ROW_COUNT], np.arange(SMALL_ROW_COUNT) % CLASS_COUNT)
            .predict_proba
        )
    variants = image_models.make_onnxruntime_variants(architecture, X, net.get_weights(), reuse_output=False)
    return Comparison(partial(netlet_call, X), {"ONNX Runtime": variants})


def _make_unit_range_data(row_count: int, column_count: int) -> np.ndarray:
    """Return random values in [0, 1], skewed toward 0."""
    return np.square(np.square(np.random.default_rng(0).random((row_count, column_count), np.float32)))


def build_autoencoder_fit(sizes: tuple[int, ...], input_format: str, row_count: int) -> Comparison:
    """Compare autoencoder training, which uses float32 for every input format."""
    X = _make_unit_range_data(row_count, sizes[0])
    epochs = choose_epoch_count(row_count)
    batch_size = AUTOENCODER_BATCH_SIZE
    model = Autoencoder(
        sizes[1:], max_iter=epochs, batch_size=batch_size, learning_rate=autoencoder_references.LEARNING_RATE
    )
    variant_factories = {
        "JAX": autoencoder_references.make_jax_variants,
        "PyTorch": autoencoder_references.make_torch_variants,
    }
    return Comparison(
        partial(model.fit, FORMAT_CONVERTERS[input_format](X)),
        {
            name: [partial(fit, epochs) for fit in make_fits(X, sizes, batch_size)]
            for name, make_fits in variant_factories.items()
            if name == "JAX" or sizes[0] > 100
        },
        autoencoder_references.count_flops_per_row(sizes) * row_count * epochs,
    )


def build_autoencoder_method(method: str, input_format: str, row_count: int) -> Comparison:
    X = FORMAT_CONVERTERS[input_format](make_labeled_data(row_count, 45, 3, "float32")[0])
    model = Autoencoder((70, 6), max_iter=1).fit(X[:SMALL_ROW_COUNT])
    depth = 2 if method == "transform" else 4
    layers = model.coefs_[:depth], model.intercepts_[:depth], (["silu", "identity"] * 2)[:depth]
    return Comparison(partial(getattr(model, method), X), forward.make_reference_calls(X, *layers))


def make_cases() -> Iterator[Case]:
    for shape, input_formats in {
        "41-75-23-6:50": ["float32", "float64", "Polars"],
        "27-90-45-1:100": ["float32"],
        "310-100-7:200": ["float32"],
        "120-300-200-12:500": ["float32"],
        "60-45-8:1": ["float32"],
    }.items():
        for input_format in input_formats:
            yield Case(
                "Network.fit", f"{shape}, {input_format}", partial(build_network_fit, shape, input_format)
            )
    for shape, input_formats in {
        "41-75-23-6": ["float32", "float64", "pandas"],
        "120-300-200-1": ["float32"],
    }.items():
        for input_format in input_formats:
            yield Case(
                "Network.predict",
                f"{shape}, {input_format}",
                partial(build_network_predict, shape, input_format),
                has_same_output=True,
            )
    for model, architecture in ("Network", COLOR_ARCHITECTURE), ("ConvClassifier", CLASSIFIER_ARCHITECTURE):
        images = "{}×{}×{} images".format(*architecture.shape)
        yield Case(f"{model}.fit", images, partial(build_image_fit, architecture))
        yield Case(
            f"{model}.predict",
            images,
            partial(build_image_predict, architecture),
            has_same_output=model == "Network",
        )
    for sizes, input_format in ((45, 70, 6), "pandas"), ((330, 150, 20), "float32"):
        shape = "-".join(map(str, sizes))
        yield Case(
            "Autoencoder.fit",
            f"{shape}:{AUTOENCODER_BATCH_SIZE}, {input_format}",
            partial(build_autoencoder_fit, sizes, input_format),
        )
    for method, input_format in (
        ("transform", "float32"),
        ("reconstruct", "float32"),
        ("score_samples", "pandas"),
    ):
        build = partial(build_autoencoder_method, method, input_format)
        yield Case(
            f"Autoencoder.{method}",
            f"45-70-6, {input_format}",
            build,
            has_same_output=method != "score_samples",
        )
