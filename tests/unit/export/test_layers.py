"""ONNX export of individual layers and activations."""

from dataclasses import dataclass

import numpy as np
import pytest

import netlet
from netlet import BatchNorm, Dense, Dropout, InputError, Network, export_onnx
from netlet.kernels.activations import DEFAULT_INIT
from netlet.network.layers.base import LAYER_REGISTRY, Layer

TOLERANCES = {"float32": 2e-5, "float64": 1e-12}


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("activation", DEFAULT_INIT)
def test_export_matches_predictions_for_every_activation(export_session, activation, dtype):
    layers = [
        Dense(19, activation),
        Dropout(0.5),
        Dense(5, "tanh", bias=False),
        BatchNorm(activation, epsilon=0.1),
    ]
    net, rng = Network(layers, 7, dtype=dtype), np.random.default_rng(0)
    *weights, variance = (rng.normal(0, 0.3, array.shape) for array in net.get_weights())
    net.set_weights([*weights, variance**2])
    X, session = rng.normal(size=(50, 7)).astype(dtype), export_session(net)
    (Y,) = session.run(["prediction"], {"X": X})
    np.testing.assert_allclose(Y, net.predict(X), atol=TOLERANCES[dtype], strict=True, rtol=0)
    assert session.run(None, {"X": X[:0]})[0].shape == (0, 5)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("activation", sorted(DEFAULT_INIT.keys() - {"exp"}))
def test_exported_activation_does_not_overflow_on_extreme_inputs(export_session, activation, dtype):
    net = Network([Dense(2, activation, bias=False)], 1, dtype=dtype)
    net.set_weights([[[1, -1]]])
    X = np.array([[0], [1e-3], [10], [30], [100], [1e3], [1e6]], dtype)
    (Y,) = export_session(net).run(None, {"X": X})
    np.testing.assert_allclose(Y, net.predict(X), rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])


def test_every_public_layer_can_be_saved_and_exported():
    public_objects = [getattr(netlet, name) for name in netlet.__all__]
    layer_classes = {cls for cls in public_objects if isinstance(cls, type) and issubclass(cls, Layer)}
    assert layer_classes == {cls for cls in LAYER_REGISTRY.values() if cls.__module__.startswith("netlet.")}
    assert all("build_onnx" in vars(cls) for cls in layer_classes)


def test_layer_subclass_inherits_neither_onnx_export_nor_registration(tmp_path):
    @dataclass(frozen=True)
    class CustomDense(Dense):
        pass

    with pytest.raises(InputError, match="the layer CustomDense has no ONNX form"):
        export_onnx(Network([CustomDense(2, "relu")], 3), tmp_path / "model.onnx")
    with pytest.raises(InputError, match="cannot hold the layer CustomDense"):
        Network([CustomDense(2, "relu")], 3).save(tmp_path / "model.netlet")
    assert not list(tmp_path.iterdir())
