import pickle
import pickletools

import numpy as np
import pytest
from sklearn.base import clone

import netlet
from netlet.store import container, pickling

X = np.random.default_rng(0).integers(0, 2, (80, 4)).astype(float)
y = X[:, 0].astype(int)
STABLE_MODULES = {"netlet.store.pickling", "netlet.errors"}


class PerceptronSubclass(netlet.Perceptron):
    pass


def find_netlet_modules(payload):
    """Return the names of the netlet modules that a pickle imports."""
    arguments = (argument for _, argument, _ in pickletools.genops(payload))
    return {argument for argument in arguments if isinstance(argument, str) and argument.startswith("netlet")}


@pytest.mark.filterwarnings("ignore::netlet.NetletWarning")
@pytest.mark.parametrize(
    ("estimator", "method_name"),
    [
        (netlet.MLPClassifier(3, max_iter=2), "predict_proba"),
        (netlet.Perceptron(), "decision_function"),
        (netlet.TabularClassifier(n_networks=1), "predict_proba"),
        (netlet.TabularRegressor(n_networks=1), "predict_interval"),
        (netlet.ConvClassifier(epochs=1, filters=2), "predict_proba"),
        (netlet.Autoencoder(2, max_iter=1), "transform"),
        (netlet.DBN((3, 2), n_iter=1), "transform"),
        (netlet.Hopfield(), "recall"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_estimator_pickle_names_only_stable_modules_and_preserves_predictions(estimator, method_name):
    estimator = clone(estimator).set_params(random_state=0, n_jobs=1)
    assert pickle.loads(pickle.dumps(estimator)).get_params() == estimator.get_params()
    inputs = X.reshape(-1, 2, 2) if isinstance(estimator, netlet.ConvClassifier) else X
    estimator.fit(inputs, y).user_attribute = "kept"
    payload = pickle.dumps(estimator)
    restored = pickle.loads(payload)
    assert find_netlet_modules(payload) <= STABLE_MODULES
    assert restored.user_attribute == "kept"
    expected = getattr(estimator, method_name)(inputs)
    np.testing.assert_array_equal(getattr(restored, method_name)(inputs), expected)


def test_network_pickle_passes_its_format_version_to_migrations(monkeypatch):
    payload = pickle.dumps(netlet.Network([netlet.Dense(2, "relu")], 3, n_jobs=1))
    assert find_netlet_modules(payload) == {"netlet.store.pickling"}
    calls = []
    monkeypatch.setattr(pickling, "upgrade_settings", lambda *args: calls.append(args[:2]) or args[2])
    assert pickle.loads(payload).n_jobs == 1
    assert calls == [(container.FORMAT_VERSION, "network")]


def test_pickle_from_newer_format_raises(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        payload = pickle.dumps(netlet.Network([netlet.Dense(2, "relu")], 3))
    with pytest.raises(netlet.ModelFileError, match="upgrade netlet"):
        pickle.loads(payload)


def test_subclass_instance_keeps_its_class_when_reduced():
    create, arguments, _ = PerceptronSubclass().__reduce__()
    assert type(create(*arguments)) is PerceptronSubclass
