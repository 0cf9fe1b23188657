"""Optimizers compared with a reference implementation, and the documented behavior of `fit`."""

import copy
import pickle

import naive
import numpy as np
import pytest

import netlet
from netlet import LBFGS, SGD, Adam, BatchNorm, Dense, Dropout, Network

LAYERS = [Dense(21, "tanh"), Dense(70, "relu", bias=False), Dense(3, "identity")]
OPTIMIZERS = [
    SGD(0.02),
    SGD(0.01, momentum=0.9),
    SGD(0.01, 0.9, nesterov=True),
    SGD(0.02, weight_decay=0.5),
    SGD(0.02, clip=0.5),
    Adam(0.01),
    Adam(0.01, beta1=0.5, beta2=0.9, epsilon=1e-3, weight_decay=0.3, clip=0.5),
]


def make_data(row_count=50, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 5))
    return X, np.sin(X[:, :3]) + 0.1 * rng.normal(size=(row_count, 3))


def make_network(layers=LAYERS, **settings):
    return Network(layers, 5, **{"random_state": 0} | settings)


@pytest.mark.every_width
@pytest.mark.parametrize(("row_count", "batch_size"), [(50, 1), (50, 16), (50, 50), (2500, 1100)])
@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=repr)
def test_optimizer_matches_reference(optimizer, row_count, batch_size):
    (X, T), net = make_data(row_count), make_network(dtype="float64")
    expected = naive.train(LAYERS, net.get_weights(), X, T, optimizer, batch_size, epochs=3)
    net.fit(X, T, optimizer=optimizer, batch_size=batch_size, epochs=3, shuffle=False)
    naive.assert_all_close(net.get_weights(), expected, 1e-9)


@pytest.mark.every_width
@pytest.mark.parametrize("batch_size", [7, 1100])
def test_split_k_first_layer_matches_reference(batch_size):
    X, layers = np.random.default_rng(0).normal(size=(1200, 301)), [Dense(70, "tanh"), LAYERS[-1]]
    net = Network(layers, 301, dtype="float64", random_state=0)
    expected = naive.train(layers, net.get_weights(), X, X[:, :3], Adam(), batch_size, epochs=1)
    net.fit(X, X[:, :3], batch_size=batch_size, shuffle=False)
    naive.assert_all_close(net.get_weights(), expected, 1e-9)


@pytest.mark.parametrize("batch_size", [1, 5])
@pytest.mark.parametrize(
    ("settings", "factors"),
    [
        ({"schedule": "linear"}, [1, 0.75, 0.5, 0.25]),
        ({"schedule": "cosine"}, [1, 0.5 + 0.5**1.5, 0.5, 0.5 - 0.5**1.5]),
        ({"schedule": "linear", "warmup": 0.5}, [0.5, 1, 1, 0.5]),
        ({"schedule": lambda progress: 1 if progress < 0.5 else 0.1}, [1, 1, 0.1, 0.1]),
    ],
)
def test_schedule_scales_learning_rate_of_each_step(settings, factors, batch_size):
    (X, T), net, optimizer = make_data(2 * batch_size), make_network(dtype="float64"), SGD(0.02, **settings)
    rates = [0.02 * factor for factor in factors]
    expected = naive.train(LAYERS, net.get_weights(), X, T, optimizer, batch_size, 2, rates)
    net.fit(X, T, optimizer=optimizer, batch_size=batch_size, epochs=2, shuffle=False)
    naive.assert_all_close(net.get_weights(), expected, 1e-12)


@pytest.mark.parametrize("decay", [0.0, 0.3])
def test_lbfgs_finds_the_ridge_solution(decay):
    (X, T), net = make_data(), make_network([Dense(3, "identity", bias=False)], dtype="float64")
    net.fit(X, T, optimizer=LBFGS(weight_decay=decay))
    ridge = np.linalg.solve(X.T @ X / len(X) + decay * np.eye(5), X.T @ T / len(X))
    naive.assert_all_close(net.get_weights(), [ridge], 1e-6)
    assert net.history.loss == sorted(net.history.loss, reverse=True)


def test_lbfgs_line_search_recovers_from_overflow():
    X = 200 * np.abs(make_data()[0])
    net = make_network([Dense(1, "exp", init="zeros")], loss="poisson")
    assert net.fit(X, T := np.exp(X[:, 0] / 200), optimizer=LBFGS()).evaluate(X, T) < 1e-4


def test_lbfgs_restarts_from_weights_set_by_callback():
    other_net = make_network(random_state=1)
    net = make_network().fit(
        *make_data(),
        optimizer=LBFGS(),
        epochs=5,
        callback=lambda net, step: step == 2 and net.set_weights(other_net.get_weights()),
    )
    naive.assert_bitwise_equal(
        net.get_weights(), other_net.fit(*make_data(), optimizer=LBFGS(), epochs=3).get_weights()
    )


def test_lbfgs_matches_scipy_with_reference_gradients():
    from scipy.optimize import minimize

    (X, T), net = make_data(), make_network(dtype="float64")
    initial_weights = net.get_weights()

    def compute_loss_and_gradient(flat):
        parts = np.split(flat, np.cumsum([w.size for w in initial_weights])[:-1])
        weights = [part.reshape(w.shape) for part, w in zip(parts, initial_weights, strict=True)]
        Y = naive.forward(LAYERS, weights, X)[1][-1]
        gradient = np.concatenate(naive.compute_gradients(LAYERS, weights, X, T), None)
        return 0.5 * ((Y - T) ** 2).sum() / len(X), gradient

    expected = minimize(
        compute_loss_and_gradient,
        np.concatenate(initial_weights, None),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 15},
    )
    net.fit(X, T, optimizer=LBFGS(), epochs=15)
    naive.assert_all_close([np.concatenate(net.get_weights(), None)], [expected.x], 1e-7)


@pytest.mark.parametrize("optimizer", [SGD(0.02), SGD(0.01, 0.9), Adam()], ids=repr)
@pytest.mark.parametrize(
    ("layers", "batch_size"), [([Dense(9, "relu"), BatchNorm(), Dropout(0.2), LAYERS[-1]], 8), (LAYERS, 1)]
)
def test_resumed_training_equals_uninterrupted_training(optimizer, layers, batch_size, tmp_path):
    (X, T), settings = make_data(), {"optimizer": optimizer, "batch_size": batch_size}
    ten_epochs = make_network(layers).fit(X, T, epochs=10, **settings)
    with_callback = make_network(layers).fit(
        X, T, epochs=10, callback=lambda net, _: net.predict(X), callback_every=3, **settings
    )
    five_epochs = make_network(layers).fit(X, T, epochs=5, **settings)
    five_epochs.save(tmp_path / "net")
    resumed = [
        netlet.load(tmp_path / "net"),
        pickle.loads(pickle.dumps(five_epochs)),
        copy.deepcopy(five_epochs),
        five_epochs,
    ]
    for net in [with_callback, *(net.fit(X, T, epochs=5, **settings) for net in resumed)]:
        naive.assert_bitwise_equal(net.get_weights(), ten_epochs.get_weights())
        assert net.history == ten_epochs.history


def test_changing_optimizer_type_resets_optimizer_state():
    (X, T), net = make_data(), make_network(dtype="float64")
    net.fit(X, T, optimizer=Adam()).fit(X, T, optimizer=SGD(0.01, 0.9))
    expected = naive.train(LAYERS, net.get_weights(), X, T, Adam(), 10, 1)
    naive.assert_all_close(net.fit(X, T, batch_size=10, shuffle=False).get_weights(), expected, 1e-10)


@pytest.mark.parametrize("row_count", [1, 2, 3, 17, 64, 65, 1000])
def test_shuffle_visits_every_row_once_per_epoch_in_a_new_order(row_count):
    net, weight_snapshots = (
        Network([Dense(1, "identity", bias=False, init="zeros")], row_count, random_state=0),
        [],
    )
    net.fit(
        np.eye(row_count),
        np.ones(row_count),
        optimizer=SGD(0.5),
        batch_size=1,
        epochs=2,
        callback=lambda net, _: weight_snapshots.append(net.get_weights()[0].ravel()),
        callback_every=1,
    )
    first_order, second_order = (
        np.diff([np.zeros(row_count), *weight_snapshots], axis=0).argmax(axis=1).reshape(2, row_count)
    )
    assert sorted(first_order) == sorted(second_order) == list(range(row_count))
    if row_count >= 1000:
        assert (
            np.abs(
                np.corrcoef([np.arange(row_count), first_order, second_order, np.roll(first_order, 1)])
                - np.eye(4)
            ).max()
            < 0.12
        )


def test_history_records_mean_loss_of_each_epoch():
    (X, T), net = make_data(), make_network()
    net.fit(X, T, optimizer=SGD(0.0), batch_size=7, epochs=700)
    assert net.history.loss == pytest.approx([net.evaluate(X, T)] * 700, rel=1e-5)


def test_history_supports_mapping_interface():
    history = make_network().fit(*make_data(), SGD(0.01), epochs=2).history
    assert dict(history) == {"loss": history.loss, "validation_loss": []}
    assert "val_loss" not in history


def test_sample_weights_equal_repeated_rows():
    (X, T), counts = make_data(), np.arange(50) % 3
    settings = {"batch_size": None, "epochs": 5}
    weighted = make_network(dtype="float64").fit(X, T, sample_weight=100 * counts, **settings)
    repeated = make_network(dtype="float64").fit(
        X.repeat(counts, axis=0), T.repeat(counts, axis=0), **settings
    )
    naive.assert_all_close(weighted.get_weights(), repeated.get_weights(), 1e-9)


@pytest.mark.parametrize("optimizer", [Adam(0.02), LBFGS()], ids=repr)
def test_early_stopping_restores_the_best_weights(optimizer):
    net, validation = make_network(), make_data(seed=1)
    net.fit(*make_data(), optimizer=optimizer, epochs=1000, validation=validation, patience=7)
    losses = net.history.validation_loss
    assert len(losses) == len(net.history.loss) == np.argmin(losses) + 8 < 1000
    assert net.evaluate(*validation) == min(losses)


def test_callback_runs_at_its_interval_and_can_stop_training():
    net, steps = make_network(), []
    net.fit(*make_data(), batch_size=10, epochs=2, callback=lambda _, step: steps.append(step))
    net.fit(
        *make_data(),
        batch_size=10,
        epochs=9,
        callback=lambda _, step: steps.append(step) or step > 16,
        callback_every=4,
    )
    assert (steps, net.steps) == ([5, 10, 12, 16, 20], 20)


def test_dropout_rescales_kept_values_to_preserve_mean():
    net = Network([Dropout(0.3), Dense(1, "identity", bias=False, init="zeros")], 5000, random_state=0)
    mask = -net.gradients(np.ones((1, 5000)), [1.0], training=True)[0]
    assert np.unique(mask) == pytest.approx([0, 1 / 0.7])
    assert mask.mean() == pytest.approx(1, abs=0.03)


def test_batch_norm_predicts_with_running_statistics():
    X, T = make_data(400)
    X = 3 * X + 100
    net = make_network([BatchNorm(), Dense(3, "identity")], dtype="float64").fit(
        X, T, optimizer=SGD(0.0), batch_size=None
    )
    naive.assert_all_close(net.get_weights()[2:4], [X.mean(axis=0), X.var(axis=0, ddof=1)], 1e-10)
    naive.assert_all_close(net.activations(X)[:1], [(X - X.mean(axis=0)) / X.std(axis=0, ddof=1)], 1e-5)


@pytest.mark.parametrize(
    ("init", "std", "limit"),
    [
        ("uniform", 0.05 / 3**0.5, 0.05),
        ("normal", 0.05, None),
        ("glorot", 0.002**0.5, 0.006**0.5),
        ("he", 0.005**0.5, None),
    ],
)
def test_initializer_has_expected_std_and_bounds(init, std, limit):
    W, _ = Network([Dense(600, "tanh", init=init)], 400, random_state=0).get_weights()
    assert W.std() == pytest.approx(std, rel=0.01)
    assert np.abs(W).max() == pytest.approx(limit, rel=0.001) if limit else np.abs(W).max() > 3 * std


def test_fit_does_not_use_numpy_global_generator():
    initial_state = np.random.get_state()[1].copy()  # noqa: NPY002
    make_network(random_state=None).fit(*make_data())
    assert (np.random.get_state()[1] == initial_state).all()  # noqa: NPY002


@pytest.mark.parametrize("scale", [1e8, 1e12])
def test_lbfgs_converges_when_unit_step_is_below_loss_precision(scale):
    (X, _), net = make_data(), make_network([Dense(1, "identity")])
    net.fit(X, scale * X[:, 0], optimizer=LBFGS())
    assert net.predict(X)[:, 0] / scale == pytest.approx(X[:, 0], abs=1e-3)


def test_batch_norm_statistics_persist_across_optimizer_change():
    (X, T), net = make_data(), make_network([BatchNorm(), Dense(3, "identity")])
    net.fit(X, T, batch_size=None, epochs=20).fit(X + 5, T, optimizer=SGD(0.0), batch_size=None)
    assert net.get_weights()[2] == pytest.approx(X.mean(axis=0) + 0.5, abs=1e-4)
    with pytest.raises(netlet.InputError, match=r"array 3 \(variance\) is negative"):
        net.set_weights([-w for w in net.get_weights()])
