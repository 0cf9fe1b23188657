"""Unsupervised pretraining, and initialization of an MLP from its layers (docs/guides/deep-networks.md)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from netlet.kernels.optimizers import WEIGHTS
from netlet.models.autoencoder.config import AutoencoderConfig
from netlet.models.autoencoder.model import AutoencoderModel
from netlet.models.mlp.model import MLPModel
from netlet.network.layers.base import check_activation
from netlet.network.layers.dense import Dense
from netlet.network.layers.normalization import BatchNorm
from netlet.network.network import Network
from netlet.utils.typing import Array

MASKING_FRACTION = 0.25  # of the inputs of each denoising autoencoder
SAMPLE_ROW_COUNT = 512  # the rows on which one activation function is fitted to another
_QUANTILES = (np.arange(500) + 0.5) / 500
_ACTIVATION_FUNCTIONS: dict[str, Any] = {  # those of an MLP, in float64 for the least-squares fit
    "identity": np.positive,
    "relu": lambda z: np.maximum(z, 0),
    "sigmoid": expit,
    "tanh": np.tanh,
}


class PretrainedLayer(NamedTuple):
    """A pretrained layer that computes activation(x W + b)."""

    W: Array
    b: Array
    activation: str


def get_encoder_layers(model: AutoencoderModel) -> list[PretrainedLayer]:
    """Return the layers of the encoder, with weights that apply to unscaled inputs."""
    activations = [layer.activation for layer, _ in model.architecture.create_layers("identity")]
    layers = [
        PretrainedLayer(*fields)
        for fields in zip(*model.compute_unscaled_weights(), activations, strict=True)
    ]
    return layers[: model.architecture.depth]


def train_stacked_autoencoders(
    X: Array, sizes: Sequence[int], activation: str, epoch_count: int | None, seed: int, n_jobs: int | None
) -> list[PretrainedLayer]:
    """Train one-layer denoising autoencoders, each on the previous one's output (Vincent et al., 2010)."""
    layers: list[PretrainedLayer] = []
    for depth, unit_count in enumerate(sizes):
        config = AutoencoderConfig(
            unit_count,
            code_activation=activation,
            noise=MASKING_FRACTION,
            tied_weights=True,
            max_iter=epoch_count,
            n_jobs=n_jobs,
        )
        model = AutoencoderModel.initialize(X, config, seed + depth)
        model.train(X, config).raise_if_interrupted()
        layers += get_encoder_layers(model)
        if depth < len(sizes) - 1:
            X = model.encode(X, n_jobs)
    return layers


def _apply_layer(W: Array, b: Array, activation: str, x: Array) -> Array:
    network = Network([Dense(len(b), activation, init="zeros")], len(W), n_jobs=1)
    network.set_weights([W, b])
    return network.predict(x)


def approximate_activation(
    pretrained_name: str, mlp_name: str, z: Array
) -> tuple[float, float, float, float]:
    """Fit and return (g, s, a, c) in pretrained(z) ≈ a mlp(g z + s) + c, for pre-activations z."""
    if pretrained_name == mlp_name:
        return 1, 0, 1, 0
    z, mlp_activation = np.quantile(z, _QUANTILES).astype(float), _ACTIVATION_FUNCTIONS[mlp_name]
    identity_parameters = np.array([1.0, 0, 1, 0])
    expected = _apply_layer(np.ones((1, 1)), np.zeros(1), pretrained_name, z[:, None])[:, 0].astype(float)
    std = expected.std() or 1.0

    def compute_residuals(parameters: Array) -> Array:
        g, s, a, c = parameters
        # Among equally good fits, this prefers the one that keeps the magnitude of the weights.
        regularization = 0.1 * (parameters - identity_parameters) * [0.1, 1, 1, 1]
        return np.append((a * mlp_activation(g * z + s) + c - expected) / std, regularization)

    # The initial shift centers z, where the MLP's activation has a nonzero derivative.
    g, s, a, c = least_squares(compute_residuals, [1, -np.median(z), 1, 0]).x
    return g, s, a, c


def load_pretrained_layers(model: MLPModel, layers: Sequence[PretrainedLayer], sample: Array) -> None:
    """Load `layers` into the first hidden layers of a new MLP whose input scaler is already fitted.

    `sample` holds unscaled rows. If the MLP has a different activation, it approximates the pretrained one,
    and the next layer absorbs the affine correction. Batch normalization is initialized to the identity.
    """
    architecture, arrays, scaler = (
        model.architecture,
        model.network_state.read_buffer(WEIGHTS),
        model.input_scaler,
    )
    mlp_activation = check_activation(architecture.activation)
    arrays_per_layer = 6 if architecture.batch_norm else 2
    x = (sample - scaler.center) * scaler.factor
    gain, offset = 1 / scaler.factor[:, None], scaler.center  # a pretrained layer expects gain x + offset
    for depth, (W, b, pretrained_activation) in enumerate(layers):
        W, b = W * gain, b + np.einsum("i,ij->j", np.broadcast_to(offset, len(W)), W)
        z = _apply_layer(W, b, "identity", x)
        g, s, gain, offset = approximate_activation(pretrained_activation, mlp_activation, z)
        z, index = g * z + s, depth * arrays_per_layer
        arrays[index : index + 2] = g * W, g * b + s
        if architecture.batch_norm:
            mean, variance = z.mean(axis=0), z.var(axis=0)
            arrays[index + 2 : index + 6] = np.sqrt(variance + BatchNorm.epsilon), mean, mean, variance
        x = _ACTIVATION_FUNCTIONS[mlp_activation](z)
    model.network_state.write_buffer(WEIGHTS, arrays)
