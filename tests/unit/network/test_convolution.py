"""Image layers compared with a reference implementation and finite differences."""

import pickle
import tracemalloc

import naive
import naive_images
import numpy as np
import pytest
from naive_images import make_random_layers

import netlet
from netlet import (
    LBFGS,
    SGD,
    Adam,
    AvgPool2D,
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    ImageInput,
    InputError,
    MaxPool2D,
    Network,
)

MIXED_LAYERS = [
    ImageInput(0.5, 2.0, shift=2, flip=True),
    Conv2D(6, 3, "relu", padding="same"),
    MaxPool2D(2),
    Conv2D(40, (3, 2), "identity", bias=False),
    BatchNorm("silu"),
    Dropout(0.2),
    AvgPool2D(2),
    Flatten(),
    Dense(5, "softmax"),
]


def make_problem(layers, shape, row_count, seed=0, **settings):
    """Return a network with nonzero biases, random images and random targets."""
    rng = np.random.default_rng(seed)
    net = Network(layers, shape, random_state=seed, **{"dtype": "float64"} | settings)
    net.set_weights([w + rng.uniform(0, 0.3, w.shape) * (w.ndim == 1) for w in net.get_weights()])
    return net, rng.normal(size=(row_count, *shape)), rng.random((row_count, *net.output_shape))


def assert_matches_reference(net, X, T, tolerance):
    outputs, gradients = naive_images.compute_outputs_and_gradients(net, X, T)
    actual = [*net.activations(X), net.predict(X), *net.gradients(X, T)]
    expected = [*outputs, outputs[-1].reshape(len(X), -1), *gradients]
    for actual_array, expected_array in zip(actual, expected, strict=True):
        max_error = tolerance * (1 + np.abs(expected_array).max())
        np.testing.assert_allclose(actual_array, expected_array, rtol=0, atol=max_error)


@pytest.mark.every_width
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("seed", range(50))
def test_random_conv_networks_match_reference(seed, dtype, tolerance):
    rng = np.random.default_rng(seed)
    layers, shape = make_random_layers(rng, 150, 24)
    assert_matches_reference(*make_problem(layers, shape, rng.integers(1, 12), seed, dtype=dtype), tolerance)


@pytest.mark.parametrize("seed", range(15))
def test_random_conv_networks_match_finite_differences(seed):
    net, X, T = make_problem(*make_random_layers(np.random.default_rng(seed), 4, 10), 3, seed)
    net.set_weights([w + 0.01 for w in net.get_weights()])  # avoid z = 0, where ReLU has no derivative
    naive.assert_all_close(net.gradients(X, T), naive.compute_finite_differences(net, X, T), 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [2, 3, (1, 2), (1, 4)])
@pytest.mark.parametrize("separator_layers", [[], [AvgPool2D(1)]], ids=["fused", "unfused"])
def test_max_pooling_routes_gradient_to_first_tied_maximum(size, separator_layers, dtype):
    layers = [Conv2D(3, 1, "identity"), Conv2D(5, 2, "relu"), *separator_layers, MaxPool2D(size)]
    net, X, T = make_problem(layers, (7, 9, 2), 6, dtype=dtype)
    net.set_weights([np.sign(w) for w in net.get_weights()])  # small integers give exact ties
    assert_matches_reference(net, X > 0, T, 1e-6)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "inserted_layers",
    [
        [BatchNorm("tanh"), MaxPool2D(2)],
        [MaxPool2D(2), BatchNorm(), Dropout(0.3)],
        [Dropout(0.3), MaxPool2D(2)],
        [Dropout(0.3), AvgPool2D(2), BatchNorm("silu")],
    ],
)
@pytest.mark.parametrize("insert_index", [0, 1, 2])
def test_dropout_and_batch_norm_match_finite_differences(inserted_layers, insert_index, training):
    layers = [Conv2D(3, 2, "tanh"), Conv2D(2, 2, "sigmoid"), Flatten(), BatchNorm(), Dense(2, "identity")]
    net, X, T = make_problem([*layers[:insert_index], *inserted_layers, *layers[insert_index:]], (6, 7, 2), 4)
    differences = naive.compute_finite_differences(net, X, T, training=training)
    naive.assert_all_close(net.gradients(X, T, training=training), differences, 1e-6)


@pytest.mark.every_width
@pytest.mark.parametrize("channels", [1, 5, 16, 37])
def test_batch_norm_computes_channel_statistics_over_all_pixels(channels):
    net, X, T = make_problem([Conv2D(channels, 2, "identity"), BatchNorm("relu")], (5, 4, 3), 7)
    expected = naive_images.compute_outputs_and_gradients(net, X, T)
    naive.assert_all_close(net.gradients(X, T, training=True), expected[1], 1e-10)
    *_, mean, variance = net.fit(X, T, optimizer=SGD(0.0), batch_size=None).get_weights()
    Z = expected[0][0].reshape(-1, channels)
    naive.assert_all_close([mean, variance], [Z.mean(axis=0), Z.var(axis=0, ddof=1)], 1e-10)


@pytest.mark.parametrize("optimizer", [SGD(0.01), SGD(0.01, clip=0.1)])
@pytest.mark.parametrize("row_count", [1, 1100], ids=["online", "several passes"])
def test_sgd_step_matches_reference_gradient(optimizer, row_count):
    net, X, T = make_problem(
        [Conv2D(5, 2, "tanh"), MaxPool2D(2), Conv2D(3, 2, "identity")], (5, 5, 1), row_count
    )
    initial_weights, gradients = net.get_weights(), naive_images.compute_outputs_and_gradients(net, X, T)[1]
    rate = 0.01 * min(1, (optimizer.clip or np.inf) / np.sqrt(sum((g**2).sum() for g in gradients)))
    net.fit(X, T, optimizer=optimizer, batch_size=row_count)
    expected = [w - rate * g for w, g in zip(initial_weights, gradients, strict=True)]
    naive.assert_all_close(net.get_weights(), expected, 1e-12)


@pytest.mark.parametrize("batch_size", [7, 50, 128])
def test_results_are_bitwise_identical_for_any_thread_count(batch_size):
    results = []
    for n_jobs in (1, 2, 3, 4):
        net, X, T = make_problem(MIXED_LAYERS, (18, 20, 3), 203, dtype="float32", n_jobs=n_jobs)
        net.fit(X, T, optimizer=Adam(0.01), batch_size=batch_size)
        results.append([*net.get_weights(), net.predict(X), *net.gradients(X, T)])
    for result in results[1:]:
        naive.assert_bitwise_equal(result, results[0])


def test_prediction_of_an_image_is_independent_of_its_batch():
    net, X, _ = make_problem(MIXED_LAYERS, (12, 11, 1), 150, dtype="float32")
    batch_output = net.predict(X)
    single_row_outputs = np.vstack([net.predict(X[i : i + 1, :, :, 0]) for i in range(len(X))])
    naive.assert_bitwise_equal(
        [single_row_outputs, net.predict(X[::-1])[::-1], net.activations(X)[-1]], [batch_output] * 3
    )


def test_training_resumes_identically_after_save_or_pickle(tmp_path):
    net, X, T = make_problem(MIXED_LAYERS, (12, 11, 2), 40, dtype="float32")
    net.fit(X, T).save(tmp_path / "net")
    copies = [netlet.load(tmp_path / "net"), pickle.loads(pickle.dumps(net))]
    net.fit(X, T)
    for copy in copies:
        assert copy.layers == net.layers
        naive.assert_bitwise_equal(copy.fit(X, T).get_weights(), net.get_weights())


def test_max_pooling_propagates_nan():
    for pixel_index in range(4):
        X = np.zeros((1, 2, 2, 2))
        X.reshape(4, 2)[pixel_index] = 1e30, -1e30
        net = Network([Conv2D(2, 1, "identity"), Conv2D(1, 1, "identity"), MaxPool2D(2)], (2, 2, 2))
        net.set_weights([1e30 * np.eye(2)[None, None], [0, 0], np.ones((1, 1, 2, 1)), [0]])
        assert np.isnan(net.predict(X)).all()


def test_fit_memory_is_independent_of_image_count():
    peak_bytes = []
    for row_count in (500, 500, 8000):
        X, labels = np.zeros((row_count, 16, 16), np.uint8), np.zeros(row_count, np.float32)
        net = Network(MIXED_LAYERS, (16, 16, 1), "cross_entropy", n_jobs=1)
        tracemalloc.start()
        net.fit(X, labels)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[2] < peak_bytes[1] + 50_000


def test_image_input_standardizes_each_channel():
    X = np.random.default_rng(0).integers(256, size=(3, 4, 5, 2), dtype=np.uint8)
    net = Network([ImageInput((100, 20), (50, 4), shift=1, flip=True)], (4, 5, 2))
    np.testing.assert_allclose(net.activations(X)[0], (X - np.array([100, 20])) / [50, 4], 1e-6)


def test_image_input_generates_exactly_the_allowed_shifts_and_flips():
    X = np.random.default_rng(0).normal(size=(1, 5, 9, 2))
    padded = np.pad(X, [(0, 0), (1, 1), (2, 2), (0, 0)], "edge")  # a quarter of the height is one pixel
    shifted_images = [padded[:, i : i + 5, j : j + 9] for i in range(3) for j in range(5)]
    expected_losses = {
        round(0.5 * np.sum((Y[:, :, ::direction] - X) ** 2), 8)
        for Y in shifted_images
        for direction in (1, -1)
    }
    net, observed_losses = Network([ImageInput(shift=2, flip=True)], (5, 9, 2), dtype="float64"), set()
    for net.seed in range(400):
        observed_losses.add(round(net.evaluate(X, X, training=True), 8))
    assert observed_losses == expected_losses


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (
            lambda: Network([Conv2D(2, 5, "relu")], (4, 9, 1)),
            "5 × 5 window of Conv2D is larger than its 4 × 9",
        ),
        (
            lambda: Network([Conv2D(2, 3, "relu"), MaxPool2D(3)], (4, 9, 1)),
            "MaxPool2D is larger than its 2 × 7",
        ),
        (lambda: Network([AvgPool2D((1, 4))], (4, 3, 1)), "AvgPool2D is larger"),
        (lambda: Network([Conv2D(2, 3, "relu")], 784), r"\(height, width, channels\)"),
        (lambda: Network([Conv2D(2, 3, "relu"), Dense(2, "relu")], (5, 5, 1)), "Flatten"),
        (lambda: Network([BatchNorm("softmax")], (5, 5, 2)), "Flatten"),
        (lambda: Network([MaxPool2D(2), ImageInput()], (5, 5, 2)), "first layer"),
        (lambda: Network([ImageInput((1, 2, 3))], (5, 5, 2)), "2 channels"),
        (lambda: Network(MIXED_LAYERS, (9, 9, 1)).predict(np.zeros((1, 9, 8))), "must have the shape"),
        (lambda: Network(MIXED_LAYERS, (9, 9, 1)).predict(np.full((1, 9, 9), np.nan)), "NaN in row 0"),
        (
            lambda: Network(MIXED_LAYERS[:2], (1, 1, 1)).fit([[[0]]], [[[[0] * 6]]], optimizer=LBFGS()),
            "shifts",
        ),
        (lambda: Conv2D(2, 3, "softmax"), "activation of Conv2D"),
        (lambda: Conv2D(2, (3, 3, 3), "relu"), "pair"),
        (lambda: Conv2D(2, 3, "relu", stride=0), "stride"),
        (lambda: Conv2D(2, 3, "relu", padding="full"), "padding"),
        (lambda: MaxPool2D(2.5), "size"),
        (lambda: ImageInput(spread=0), "spread"),
        (lambda: ImageInput(np.nan), "centre"),
    ],
)
def test_invalid_image_layer_arguments_raise_input_error(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()
