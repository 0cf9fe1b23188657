"""Invalid input, divergence, interrupts and memory use."""

import _thread
import threading
import time
import tracemalloc
import weakref

import naive
import numpy as np
import pandas as pd
import pytest

from netlet import LBFGS, SGD, Adam, BatchNorm, Dense, DivergenceError, Dropout, InputError, Network

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)).astype(np.float32)
LABELS = RNG.integers(3, size=300)


def make_classifier():
    return Network([Dense(16, "relu"), Dense(3, "softmax")], 4, "cross_entropy", random_state=0)


def copy_with_value(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": copy_with_value(X, (217, 2), np.nan)}, "X has NaN in row 217, column 2"),
        ({"X": copy_with_value(X, (217, 2), np.nan), "optimizer": LBFGS()}, "X has NaN in row 217, column 2"),
        (
            {"X": copy_with_value(X, (217, 2), np.nan), "optimizer": SGD(0.1), "batch_size": 1},
            "NaN in row 217",
        ),
        ({"X": copy_with_value(X, (0, 3), -np.inf)}, "X has infinity in row 0, column 3"),
        ({"X": copy_with_value(X, (5, 0), 1e300)}, r"X has 1e\+300 in row 5, column 0.*float32"),
        ({"X": X[:, :3]}, r"\(rows, 4\), got \(300, 3\)"),
        ({"X": X[0]}, r"\(rows, 4\), got \(4,\)"),
        ({"X": X.astype(str)}, "real numbers"),
        ({"X": X + 1j}, "real numbers"),
        ({"X": np.ma.masked_greater(X, 2)}, "masked"),
        ({"X": X[:299]}, "299 rows and T has 300"),
        ({"X": X[:0], "T": LABELS[:0]}, "0 rows"),
        ({"T": copy_with_value(LABELS, 9, 3)}, r"3.0 in row 9; expected integer labels in \[0, 2\]"),
        ({"T": copy_with_value(LABELS, 9, -1)}, "-1.0 in row 9"),
        ({"T": copy_with_value(LABELS, 9, 0.5)}, "0.5 in row 9"),
        ({"T": copy_with_value(LABELS, 9, np.nan)}, "NaN in row 9"),
        ({"T": LABELS[:, None]}, r"\(rows, 3\), got \(300, 1\)"),
        ({"T": 2 * np.eye(3)[LABELS]}, r"probabilities in \[0, 1\]"),
        ({"sample_weight": copy_with_value(LABELS, 4, -1)}, "sample_weight has -1.0 in row 4"),
        ({"sample_weight": np.zeros(300)}, "positive"),
        ({"sample_weight": np.ones(7)}, "sample_weight has 7"),
        (
            {"validation": (copy_with_value(X, (1, 1), np.nan), LABELS)},
            "the validation X has NaN in row 1, column 1",
        ),
        ({"validation": 0.1}, r"validation must be \(X, T\)"),
        ({"batch_size": 0}, "batch_size"),
        ({"epochs": 1.5}, "epochs"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"T": pd.array([None, *LABELS[1:]])}, "NaN in row 0"),
        ({"T": [10**400] * 300}, "real numbers"),
        ({"callback": [print]}, "callback must be a function"),
        ({"optimizer": "adam"}, "optimizer must be"),
        ({"optimizer": SGD(0.1, schedule=lambda progress: -1)}, "schedule must return .*, got -1"),
    ],
)
def test_fit_rejects_invalid_input_and_leaves_network_unchanged(arguments, message):
    net, control = make_classifier().fit(X, LABELS), make_classifier().fit(X, LABELS)
    with pytest.raises(InputError, match=message):
        net.fit(**{"X": X, "T": LABELS} | arguments)
    naive.assert_bitwise_equal(net.fit(X, LABELS).get_weights(), control.fit(X, LABELS).get_weights())
    assert net.history == control.history


@pytest.mark.parametrize("row_count", [3, 300])
def test_predict_rejects_invalid_input_and_remains_usable(row_count):
    net = make_classifier()
    with pytest.raises(InputError, match="NaN in row 2, column 1"):
        net.predict(copy_with_value(X[:row_count], (2, 1), np.nan))
    with pytest.raises(InputError, match="shape"):
        net.predict(X[:row_count, :3])
    assert np.isfinite(net.predict(X[:row_count])).all()
    assert net.predict(X[:0]).shape == (0, 3)


def test_fit_rejects_invalid_regression_targets():
    net = Network([Dense(2, "exp")], 4, "poisson")
    with pytest.raises(InputError, match=r"-1.0 in row 3, column 1"):
        net.fit(X, copy_with_value(np.ones((300, 2)), (3, 1), -1))
    with pytest.raises(InputError, match=r"T must have the shape \(rows, 2\), got \(300,\)"):
        net.fit(X, LABELS)
    with pytest.raises(InputError, match="T has NaN in row 3; expected"):
        Network([Dense(1, "identity")], 4).fit(X, copy_with_value(LABELS, 3, np.nan))


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: Dense(0, "relu"), "units"),
        (lambda: Dense(3, "rellu"), "'relu'"),
        (lambda: Dense(3, "relu", init="xavier"), "'glorot'"),
        (lambda: Dropout(1), r"in \[0, 1\)"),
        (lambda: SGD(-1), "learning_rate"),
        (lambda: Adam(float("nan")), "learning_rate"),
        (lambda: Network([], 3), "at least one layer"),
        (lambda: Network([Dense(3, "relu")], 3, "cross_entropy"), "'softmax' or 'sigmoid'"),
        (lambda: Network([Dense(1, "softmax")], 3, "cross_entropy"), "always 1"),
        (lambda: Network([Dense(3, "relu")], 3, dtype="float16"), "dtype"),
        (lambda: Network([Dense(10**6, "relu")], 10**6), "limit"),
        (lambda: Network([BatchNorm()], 4).fit(X, X, batch_size=1), "two rows"),
        (lambda: Network([Dropout(0.1), Dense(4, "tanh")], 4).fit(X, X, optimizer=LBFGS()), "Dropout"),
        (lambda: make_classifier().set_weights(make_classifier().get_weights()[:3]), "4 arrays"),
        (
            lambda: make_classifier().set_weights([w.T for w in make_classifier().get_weights()]),
            r"array 0 \(W\)",
        ),
        (lambda: make_classifier().set_weights([w * np.nan for w in make_classifier().get_weights()]), "NaN"),
        (
            lambda: make_classifier().set_weights([w * 1j for w in make_classifier().get_weights()]),
            "real numbers",
        ),
        (
            lambda: make_classifier().fit(X, LABELS, callback=lambda net, _: net.fit(X, LABELS)),
            "its own callback",
        ),
    ],
)
def test_invalid_arguments_raise_input_error(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()


def copy_unaligned(array):
    """Return an unaligned copy of `array`: a field of a packed structured array."""
    records = np.zeros(len(array), [("flag", "u1"), ("row", array.dtype, array.shape[1:])])
    records["row"] = array
    return records["row"]


def copy_read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        copy_unaligned,
        copy_read_only,
        np.ndarray.tolist,
        lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
        lambda a: a.repeat(2, axis=1)[:, ::2],
        *(lambda a, t=t: a.astype(t) for t in (float, bool, np.uint8, np.int16, np.int64, ">f4", object)),
    ],
)
def test_results_are_independent_of_array_layout_and_dtype(convert):
    binary_X, T = (X > 0).astype(np.float32), np.eye(3, dtype=np.float32)[LABELS]
    net, control = make_classifier().fit(convert(binary_X), convert(T)), make_classifier().fit(binary_X, T)
    naive.assert_bitwise_equal(
        [net.predict(convert(binary_X)), net.predict(convert(binary_X[:2]))],
        [Y := control.predict(binary_X), Y[:2]],
    )


@pytest.mark.parametrize("batch_size", [1, 32, None])
@pytest.mark.parametrize(
    ("loss", "output_activation", "optimizer"),
    [
        ("squared_error", "identity", SGD(50.0)),
        ("squared_error", "identity", Adam(1e6)),
        ("cross_entropy", "softmax", SGD(1e8)),
        ("poisson", "exp", SGD(1e4, 0.9)),
    ],
)
def test_divergence_reports_learning_rate_and_restores_weights(
    loss, output_activation, optimizer, batch_size
):
    net = Network([Dense(16, "relu"), Dense(3, output_activation)], 4, loss, random_state=0)
    initial_weights = net.get_weights()
    with pytest.raises(DivergenceError, match=r"diverged.*learning rate") as caught:
        net.fit(X, np.eye(3)[LABELS], optimizer=optimizer, batch_size=batch_size, epochs=5)
    assert f"{optimizer.learning_rate:g}" in str(caught.value)
    assert not isinstance(caught.value, ValueError)
    naive.assert_bitwise_equal(net.get_weights(), initial_weights)


@pytest.mark.parametrize("rate", [20, 500, 1e6, 1e39])
def test_divergence_in_final_step_is_detected(rate):
    net = Network([Dense(70, "relu"), Dense(1, "identity")], 4, random_state=0)
    with pytest.raises(DivergenceError):
        net.fit(X, X[:, 0], optimizer=SGD(rate), batch_size=None)


@pytest.mark.parametrize(
    ("inserted_layers", "scale", "settings"),
    [
        ([], 1, {"optimizer": Adam(clip=1)}),
        ([BatchNorm()], 1, {"optimizer": LBFGS(), "epochs": 2}),
        ([], 1e5, {"shuffle": False, "callback": lambda *_: None, "callback_every": 2}),
        ([], 1e2, {"shuffle": False, "callback": lambda *_: True, "callback_every": 2}),
    ],
)
def test_nan_in_last_row_rolls_back_all_training_state(inserted_layers, scale, settings):
    net, control = (
        Network([Dense(70, "relu"), *inserted_layers, Dense(1, "identity")], 4, random_state=0)
        for _ in range(2)
    )
    with pytest.raises(InputError, match="NaN in row 299"):
        net.fit(copy_with_value(X * scale, (299, 0), np.nan), X[:, 0], **settings)
    naive.assert_bitwise_equal(net.get_weights(), control.get_weights())
    naive.assert_bitwise_equal(
        *(network.fit(X, X[:, 0], **settings).get_weights() for network in (net, control))
    )


@pytest.mark.parametrize(("input_scale", "target_scale"), [(1e5, 1), (1, 1e6)])
def test_large_loss_from_unscaled_data_is_not_divergence(input_scale, target_scale):
    net = Network([Dense(8, "relu"), Dense(1, "identity")], 4, random_state=0)
    net.fit(X * input_scale, X[:, 0] * target_scale, epochs=20)
    assert net.history.loss[0] > net.history.loss[-1] > 1e6


@pytest.mark.parametrize(
    "settings", [{}, {"batch_size": None}, {"optimizer": LBFGS()}, {"optimizer": SGD(0.01), "batch_size": 1}]
)
def test_interrupt_stops_fit_within_one_second_and_keeps_progress(settings):
    net = Network([Dense(100, "tanh"), Dense(100, "tanh"), Dense(4, "identity")], 4, random_state=0)
    large_X = np.tile(X, (50, 1))
    initial_weights = net.fit(large_X, large_X, epochs=1, **settings).get_weights()
    interrupt_times = []

    def send_interrupt():
        while net.steps < initial_step + 2:
            time.sleep(0.01)
        interrupt_times.append(time.monotonic())
        _thread.interrupt_main()

    initial_step = net.steps
    threading.Thread(target=send_interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        net.fit(large_X, large_X, epochs=10**6, **settings)
    assert time.monotonic() - interrupt_times[0] < 1
    assert (net.get_weights()[0] != initial_weights[0]).any()
    assert np.isfinite(net.fit(X, X).predict(X)).all()


def test_fit_allocates_under_16_bytes_per_row_and_retains_no_input():
    row_count, net = 400_000, make_classifier().fit(X, LABELS, sample_weight=LABELS + 1)
    large_X, labels, weights = np.resize(X, (row_count, 4)), np.resize(LABELS, row_count), np.ones(row_count)
    tracemalloc.start()
    net.fit(large_X, labels, sample_weight=weights, n_jobs=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 16 * row_count
    reference = weakref.ref(large_X)
    del large_X
    assert reference() is None
