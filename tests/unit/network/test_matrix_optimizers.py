"""SOAP and Muon: agreement with naive implementations, degenerate gradients, determinism and saved state."""

import copy
import pickle

import numpy as np
import pytest
from naive_optimizers import NaiveMatrixOptimizer, NaiveMuon, NaiveSOAP
from scipy.sparse import csr_array

import netlet
from benchmarks.smooth_functions import FUNCTIONS
from netlet import SOAP, Adam, Conv2D, Dense, DivergenceError, Flatten, InputError, Muon, Network
from netlet.distributed.shard_trainer import merge_states
from netlet.network import executor

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")
each_optimizer = pytest.mark.parametrize("optimizer_type", [SOAP, Muon])
each_solver = pytest.mark.parametrize("solver", ["soap", "muon"])
NAIVE_CLASSES = {SOAP: NaiveSOAP, Muon: NaiveMuon}


def create_problem(sizes=(5, 19, 7, 1), row_count=96, activation="tanh", **settings):
    rng = np.random.default_rng(0)
    layers = [*(Dense(size, activation) for size in sizes[1:-1]), Dense(sizes[-1], "identity")]
    network = Network(layers, sizes[0], random_state=0, **settings)
    return network, rng.normal(size=(row_count, sizes[0])), rng.normal(size=(row_count, sizes[-1]))


def assert_same_state(actual, expected):
    np.testing.assert_equal(actual.get_state(), expected.get_state())


def assert_matches_naive_steps(network, X, T, optimizer, step_count, tolerance):
    """Compare the weights after each step. The naive optimizer receives the network's own gradients."""
    naive = NaiveMatrixOptimizer(NAIVE_CLASSES[type(optimizer)], optimizer)
    expected, gradients = network.get_weights(), network.gradients(X, T)
    rates = optimizer.compute_learning_rates(np.arange(step_count), step_count)

    def compare_step(network, step):
        naive.update_weights(expected, gradients, rates[step - 1])
        for actual, reference in zip(network.get_weights(), expected, strict=True):
            np.testing.assert_allclose(actual, reference, rtol=0, atol=tolerance, err_msg=f"step {step}")
        gradients[:] = copy.copy(network).gradients(X, T)

    network.fit(X, T, optimizer, batch_size=None, epochs=step_count, callback=compare_step)
    assert network.steps == step_count


@each_optimizer
@pytest.mark.parametrize("row_count", [96, 1100])  # the second takes two passes per step
def test_dense_steps_match_naive_implementation(optimizer_type, row_count):
    network, X, T = create_problem((9, 11, 10, 8), row_count, dtype="float64")
    optimizer = optimizer_type(0.01, schedule="cosine", warmup=0.1, weight_decay=0.1, clip=0.3)
    assert_matches_naive_steps(network, X, T, optimizer, 45, 1e-9)


@each_optimizer
def test_blocked_and_singular_steps_match_naive_implementation(optimizer_type):
    network, X, T = create_problem((300, 150, 3, 1), dtype="float64")
    assert_matches_naive_steps(network, X, T, optimizer_type(0.001, epsilon=1e-5), 6, 1e-7)


@each_optimizer
def test_convolution_steps_match_naive_implementation(optimizer_type):
    rng = np.random.default_rng(0)
    layers = [Conv2D(5, 3, "tanh"), Conv2D(6, 2, "tanh"), Flatten(), Dense(4, "identity")]
    network = Network(layers, (5, 5, 2), dtype="float64", random_state=0)
    X, T = rng.normal(size=(40, 5, 5, 2)), rng.normal(size=(40, 4))
    assert_matches_naive_steps(network, X, T, optimizer_type(0.003, epsilon=1e-5), 12, 1e-7)


@each_optimizer
def test_zero_gradient_leaves_weights_unchanged(optimizer_type):
    network, X, T = create_problem()
    initial_weights = network.get_weights()
    network.fit(0 * X, 0 * T, optimizer_type(0.01), epochs=10)
    np.testing.assert_equal(network.get_weights(), initial_weights)


@each_optimizer
@pytest.mark.parametrize("scale", [1e-12, 1, 1e6])
def test_dead_units_and_collinear_inputs_give_valid_state(optimizer_type, scale):
    network, X, T = create_problem(activation="relu")
    X[:, 1], X[:, 2] = X[:, 0], 0
    weights = network.get_weights()
    weights[1][:9] = -1e3 * max(scale, 1)
    network.set_weights(weights)
    network.fit(scale * X, scale * T, optimizer_type(0.001), epochs=30)
    assert all(np.isfinite(array).all() for array in network.get_state()[1].values())
    assert_same_state(Network.from_state(*network.get_state()), network)  # validates the bases


@each_optimizer
def test_result_is_independent_of_thread_count(optimizer_type, monkeypatch):
    monkeypatch.setattr(executor.Executor, "_choose_thread_count", staticmethod(lambda n_jobs, *_: n_jobs))
    networks = []
    for thread_count in 1, 2, 3:
        network, X, T = create_problem((140, 40, 30, 1), n_jobs=thread_count)
        networks.append(network.fit(X, T, optimizer_type(0.01, clip=0.5), batch_size=40, epochs=7))
    for network in networks[1:]:
        assert_same_state(network, networks[0])


@each_optimizer
def test_training_resumes_exactly_after_save_and_load(optimizer_type, tmp_path):
    (network, X, T), optimizer = create_problem((130, 19, 1)), optimizer_type(0.01)
    expected = copy.copy(network).fit(X, T, optimizer, epochs=15)
    network.fit(X, T, optimizer, epochs=6).save(tmp_path / "model.netlet")
    assert_same_state(netlet.load(tmp_path / "model.netlet").fit(X, T, optimizer, epochs=9), expected)


@pytest.mark.parametrize(("first", "second"), [(SOAP, Adam), (Adam, Muon), (Muon, SOAP), (SOAP, Muon)])
def test_change_of_optimizer_type_resets_state(first, second):
    network, X, T = create_problem()
    fresh = copy.copy(network)
    network.fit(X, T, second(0.01), epochs=4).fit(X, T, first(0.01), epochs=4)
    fresh.set_weights(network.get_weights())
    for model in network, fresh:
        model.fit(X, T, second(0.01), epochs=4, shuffle=False)
    np.testing.assert_equal(network.get_weights(), fresh.get_weights())


@each_optimizer
@pytest.mark.parametrize("failing_type", [SOAP, Muon, Adam])
def test_failed_fit_restores_optimizer_state(optimizer_type, failing_type):
    network, X, T = create_problem(activation="relu")
    expected = copy.copy(network.fit(X, T, optimizer_type(0.01), epochs=4))
    with pytest.raises(DivergenceError):
        network.fit(X, T, failing_type(1e15), epochs=10)
    with pytest.raises(InputError, match="row 90"):
        network.fit(np.where(np.arange(96)[:, None] == 90, np.nan, X), T, failing_type(0.01), epochs=10)
    assert_same_state(*(model.fit(X, T, optimizer_type(0.01), epochs=4) for model in (network, expected)))


@pytest.mark.parametrize(
    "corrupt", [lambda x: x[1:], lambda x: x * np.nan, lambda x: 2 * x, lambda x: -x, lambda x: x * 1e30]
)
def test_load_rejects_invalid_factor(corrupt):
    network, X, T = create_problem()
    settings, arrays = network.fit(X, T, SOAP()).get_state()
    assert arrays["left_factor/0/0/0"].shape == (10, 5)
    arrays["left_factor/0/0/0"] = corrupt(arrays["left_factor/0/0/0"])
    with pytest.raises(ValueError, match="left_factor/0/0/0"):
        Network.from_state(settings, arrays)


@pytest.mark.parametrize(
    ("optimizer_type", "name", "value"),
    [
        (SOAP, "statistics_decay", 1),
        (SOAP, "refresh_period", 0),
        (Muon, "momentum", -0.1),
        (Muon, "beta1", 2),
    ],
)
def test_invalid_hyperparameter_is_rejected(optimizer_type, name, value):
    with pytest.raises(InputError, match=name):
        optimizer_type(**{name: value})


def test_matrix_optimizers_beat_adam_on_smooth_function():
    X, T = FUNCTIONS["friedman"].sample_rows(1000, seed=0)
    losses = {}
    for optimizer_type in Adam, SOAP, Muon:
        network, _, _ = create_problem((5, 32, 32, 1), activation="silu")
        network.fit(X, T, optimizer_type(0.01, schedule="linear"), batch_size=250, epochs=250)
        losses[optimizer_type] = network.evaluate(X, T)
    assert max(losses[SOAP], losses[Muon]) < losses[Adam] / 5


def create_regressor(solver, **settings):
    settings = {"learning_rate_init": 0.01, "max_iter": 20, "batch_size": 50, "random_state": 0} | settings
    return netlet.MLPRegressor(hidden_layer_sizes=(24, 16), solver=solver, **settings)


@each_solver
@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_mlp_warm_start_resumes_exactly_after_pickling(solver, convert):
    X, T = FUNCTIONS["friedman"].sample_rows(500, seed=0)
    X, y = convert(X), T.ravel()
    expected = create_regressor(solver).fit(X, y)
    model = pickle.loads(pickle.dumps(create_regressor(solver, max_iter=10, warm_start=True).fit(X, y)))
    np.testing.assert_equal(model.fit(X, y).coefs_, expected.coefs_)
    assert expected.score(X, y) > 0.95


@each_solver
def test_mlp_applies_l2_penalty(solver):
    X, T = FUNCTIONS["friedman"].sample_rows(500, seed=0)
    models = (create_regressor(solver, alpha=alpha).fit(X, T.ravel()) for alpha in (0, 10))
    plain_norm, penalized_norm = (np.linalg.norm(model.coefs_[1]) for model in models)
    assert penalized_norm < plain_norm / 2


def test_merge_states_averages_weights_and_keeps_soap_state_of_largest_replica():
    states = [
        {
            "steps": 1,
            "rows": rows,
            "loss_sum": 0,
            "accumulators": [],
            "weight_sum": np.zeros(1),
            "factors": rows,
        }
        | {"buffers": np.full((3, 1), 4.0 * rows)}
        for rows in (1, 3)
    ]
    merged = merge_states(*states)
    assert (merged["factors"], merged["buffers"].ravel().tolist()) == (3, [10, 12, 12])
