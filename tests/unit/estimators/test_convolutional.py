"""Tests of `ConvClassifier`."""

import pickle
import tracemalloc

import numpy as np
import pytest
from naive_images import make_bar_images
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import netlet
from netlet import ConvClassifier, InputError
from netlet.models.conv import defaults, training
from netlet.models.conv.config import ConvConfig
from netlet.training import callbacks, trainer

X, Y = make_bar_images(120)
X_TEST, Y_TEST = make_bar_images(100, seed=1)


def make_classifier(**parameters):
    return ConvClassifier(**{"filters": 8, "epochs": 20, "random_state": 0} | parameters)


def test_default_parameters_classify_digits():
    digits = load_digits()
    model = ConvClassifier(random_state=0).fit(digits.images[::2], digits.target[::2])
    assert model.score(digits.images[1::2], digits.target[1::2]) > 0.97


@pytest.mark.parametrize(("factor", "offset"), [(1 / 255, 0), (1e-6, 0), (1e5, -3e8)])
def test_accuracy_does_not_depend_on_pixel_scale(factor, offset):
    assert make_classifier().fit(X * factor + offset, Y).score(X_TEST * factor + offset, Y_TEST) > 0.95


def test_results_are_identical_for_any_dtype_layout_and_thread_count():
    expected = make_classifier(shift=1, flip=True).fit(X, Y).predict_proba(X_TEST)
    for convert, n_jobs in [(np.float32, 1), (np.asfortranarray, 2), (lambda X: X[..., None].tolist(), 3)]:
        model = make_classifier(shift=1, flip=True, n_jobs=n_jobs).fit(convert(X), Y)
        np.testing.assert_array_equal(model.predict_proba(convert(X_TEST)), expected)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 5), (9, 33, 3), (70, 66), (1, 300, 2), (50, 1)])
def test_any_image_shape_is_learned(shape):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    images = (rng.normal(size=(40, *shape)).T + 8 * y).T
    model = make_classifier(filters=4, epochs=10).fit(images, y)
    assert model.score(images, y) == 1
    assert max(model.network_.executor.architecture.shapes[-4][:2]) <= defaults.MAX_FINAL_MAP_SIZE


def test_last_batch_is_at_least_half_full():
    for row_count in [*range(2, 3000), 50_001]:
        size = defaults.select_batch_size(row_count, ConvConfig())
        assert (row_count % size or size) >= max(size / 2, 2), row_count


def test_classifier_supports_cross_validation_clone_pickle_and_save(tmp_path):
    model = make_classifier()
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert cross_val_score(model, X, Y, cv=2).min() > 0.9
    model.fit(X, Y).save(tmp_path / "model")
    for copy in netlet.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), clone(model).fit(X, Y):
        assert copy.get_params() == model.get_params()
        np.testing.assert_array_equal(copy.predict_proba(X_TEST), model.predict_proba(X_TEST))
        np.testing.assert_array_equal(copy.predict(X_TEST), model.predict(X_TEST), strict=True)
    assert model.predict(X[:0]).shape == (0,)


def test_class_and_sample_weights_shift_probabilities():
    zero_images, y = np.zeros((64, 4, 4)), np.arange(64) % 4 == 0
    for parameters, weights, expected in [
        ({}, None, 0.25),
        ({"class_weight": "balanced"}, None, 0.5),
        ({}, 1 + 8 * y, 0.75),
    ]:
        model = make_classifier(epochs=200, learning_rate=0.05, batch_size=64, **parameters).fit(
            zero_images, y, weights
        )
        assert model.predict_proba(zero_images[:1])[0, 1] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32", "float64"])
def test_predict_rejects_pixel_scale_mismatch(dtype):
    with pytest.raises(InputError, match="multiply them by 255"):
        make_classifier(epochs=1).fit(X.astype(dtype), Y).predict(X / 255)
    with pytest.raises(InputError, match="divide them by 255"):
        make_classifier(epochs=1).fit(X / 255, Y).predict(X.astype(dtype))


def test_time_limit_shortens_learning_rate_schedule(monkeypatch):
    applied_rates, rates = [], netlet.Adam.compute_learning_rates

    def record_rates(self, steps, total_steps):
        applied_rates.extend(result := rates(self, steps, total_steps))
        return result

    monkeypatch.setattr(netlet.Adam, "compute_learning_rates", record_rates)
    for module in training, trainer, callbacks:
        monkeypatch.setattr(module, "monotonic", lambda: 1 + len(applied_rates))  # a step takes a second
    assert make_classifier(epochs=500, time_limit=100).fit(X, Y).network_.steps == 100
    assert applied_rates[-1] < 0.02 * max(applied_rates)


def test_keyboard_interrupt_keeps_partly_trained_model(monkeypatch):
    def rates(self, steps, total_steps):
        if steps[0] >= 100:
            raise KeyboardInterrupt
        return np.full(len(steps), 0.005)

    monkeypatch.setattr(netlet.Adam, "compute_learning_rates", rates)
    with pytest.raises(KeyboardInterrupt):
        (model := make_classifier(epochs=1000)).fit(X, Y)
    assert model.score(X_TEST, Y_TEST) > 0.9


def test_uint8_images_are_not_converted_all_at_once():
    peaks = []
    for row_count in (1800, 1800, 5400):  # the bounded sample for the scaling takes 900 of each
        images, y = make_bar_images(row_count, (24, 24))
        tracemalloc.start()
        make_classifier(filters=2, epochs=1, batch_size=50).fit(images, y == "down").predict(images)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 3600 * 64  # labels and probabilities; an image has 576 bytes


@pytest.mark.parametrize(
    ("parameters", "images", "y", "message"),
    [
        ({}, X.reshape(120, -1), Y, "must have the shape"),
        ({}, X, Y[1:], "120 images and 119 labels"),
        ({}, X, np.ones(120), "only one class"),
        ({}, np.where(np.arange(120)[:, None, None] == 7, np.nan, X), Y, "NaN in row 7"),
        ({"filters": 0}, X, Y, "filters"),
        ({"epochs": 0}, X, Y, "epochs"),
        ({"shift": -1}, X, Y, "shift"),
        ({"batch_size": 1}, X, Y, "batch_size"),
        ({"time_limit": 0}, X, Y, "time_limit"),
        ({"class_weight": "even"}, X, Y, "class_weight"),
    ],
)
def test_invalid_fit_reports_cause_and_keeps_previous_model(parameters, images, y, message):
    model = make_classifier(epochs=1).fit(X, Y)
    before = model.predict_proba(X_TEST)
    with pytest.raises(InputError, match=message):
        model.set_params(**parameters).fit(images, y)
    np.testing.assert_array_equal(model.predict_proba(X_TEST), before)


@pytest.mark.parametrize("channels", [1, 3])
def test_channels_first_input_gives_same_model(channels):
    train_images, test_images = (np.stack([images] * channels, axis=-1) for images in (X, X_TEST))
    with pytest.warns(UserWarning, match=r"read as \(channels, height, width\)"):
        model = make_classifier(epochs=2).fit(np.moveaxis(train_images, -1, 1), Y)
    expected = make_classifier(epochs=2).fit(train_images, Y).predict_proba(test_images)
    for images in test_images, np.moveaxis(test_images, -1, 1):
        np.testing.assert_array_equal(model.predict_proba(images), expected)


@pytest.mark.filterwarnings("error")
def test_network_warns_about_channels_first_images_but_not_signals():
    layers = [netlet.Conv2D(2, 1, "relu"), netlet.Flatten()]
    netlet.Network(layers, (1, 128, 9))
    with pytest.warns(UserWarning, match="height, width, channels"):
        netlet.Network(layers, (3, 32, 32))
