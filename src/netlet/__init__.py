"""Small neural networks on a CPU, very fast.

Raw tables        TabularClassifier, TabularRegressor, read_table
Arrays            MLPClassifier, MLPRegressor, Perceptron
Images            ConvClassifier, read_images, read_idx
Unsupervised      Autoencoder, Hopfield, BoltzmannMachine, BernoulliRBM, GaussianRBM, DBN
Custom networks   Network, with layers such as Dense, and SGD, Adam, SOAP, Muon or LBFGS
Trained models    model.save, load, export_onnx, and the functions of netlet.plot

Each has its own help. In a shell, `netlet demo` is the quickest start.
"""

from importlib import import_module
from typing import Any

# Each name loads on first use: Numba and scikit-learn take longer to import than a small model to train.
_MODULES = {
    "Network": "network.network",
    "Dense": "network.layers.dense",
    "Dropout": "network.layers.dropout",
    "BatchNorm": "network.layers.normalization",
    "Conv2D": "network.layers.convolution",
    "MaxPool2D": "network.layers.pooling",
    "AvgPool2D": "network.layers.pooling",
    "Flatten": "network.layers.pooling",
    "ImageInput": "network.layers.images",
    "SGD": "network.optimizers",
    "Adam": "network.optimizers",
    "SOAP": "network.optimizers",
    "Muon": "network.optimizers",
    "LBFGS": "network.optimizers",
    "Perceptron": "estimators.perceptron",
    "MLPClassifier": "estimators.mlp.classifier",
    "MLPRegressor": "estimators.mlp.regressor",
    "TabularClassifier": "estimators.tabular",
    "TabularRegressor": "estimators.tabular",
    "Hopfield": "estimators.energy.hopfield",
    "BoltzmannMachine": "estimators.energy.boltzmann",
    "BernoulliRBM": "estimators.energy.rbm",
    "GaussianRBM": "estimators.energy.rbm",
    "DBN": "estimators.energy.dbn",
    "ConvClassifier": "estimators.convolutional",
    "read_images": "data.images",
    "Autoencoder": "estimators.autoencoder",
    "read_table": "data.reading",
    "read_idx": "data.images.idx",
    "load": "store.registry",
    "export_onnx": "export",
    "NetletError": "errors",
    "InputError": "errors",
    "ModelFileError": "errors",
    "DivergenceError": "errors",
    "NetletWarning": "errors",
    "DataWarning": "errors",
    "DataShiftWarning": "errors",
    "OutlierWarning": "errors",
    "ParameterWarning": "errors",
    "InterruptWarning": "errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "plot":
        return import_module(f"{__name__}.plot")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "plot"]
