"""The trained networks of a table model, and their weighted sum."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

from netlet.models.table.embeddings.layers import EmbeddingLayout, FeatureEmbedding
from netlet.network.architecture import NetworkArchitecture
from netlet.network.layers.dense import Dense
from netlet.network.network import Network
from netlet.utils.typing import Array
from netlet.utils.validation import check_integer


class Ensemble:
    """A weighted sum of networks: the output is offset + Σ factor × network(X).

    Each network is a `FeatureEmbedding` followed by `Dense` layers. For classification, the last layer is a
    softmax. `class_count` is 0 for regression.
    """

    def __init__(self, networks: Sequence[Network], factors: Any, offset: float, class_count: int) -> None:
        self.networks, self.factors, self.offset = networks, np.asarray(factors, float), float(offset)
        self.class_count = check_integer("n_classes", class_count, 0)
        if not networks or self.factors.shape != (len(networks),):
            raise ValueError(
                f"expected one factor for each of {len(networks)} networks, got {self.factors.shape}"
            )
        if not np.isfinite([*self.factors, self.offset]).all():
            raise ValueError("the factors and the offset of the ensemble must be finite")
        if class_count and (self.offset or self.factors.min() <= 0):
            raise ValueError("a classification ensemble must have positive factors and an offset of 0")
        self.cardinalities = list(_get_layout(networks[0]).cardinalities)
        for network in networks:
            is_softmax = getattr(network.layers[-1], "activation", None) == "softmax"
            if network.output_shape != (class_count or 1,) or is_softmax != bool(class_count):
                raise ValueError(f"a network's output layer does not match n_classes={class_count}")
            if list(_get_layout(network).cardinalities) != self.cardinalities:
                raise ValueError("the networks must have the same features")

    def predict(self, X: Array, n_jobs: int | None = None) -> Array:
        """Return float64 outputs of shape (row_count, class_count), or (row_count, 1) for regression."""
        outputs: Array = np.full((len(X), self.class_count or 1), self.offset)
        for network, factor in zip(self.networks, self.factors, strict=True):
            outputs += factor * network.predict(X, n_jobs)
        if self.class_count:
            outputs /= outputs.sum(axis=1, keepdims=True)  # float32 rounding leaves the sum 1e-7 from 1
        return outputs

    def get_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the JSON settings and the arrays of a model file."""
        networks, arrays = [], {"factors": self.factors}
        for index, network in enumerate(self.networks):
            layout = _get_layout(network)
            networks.append(
                {"sizes": layout.sizes, "widths": layout.widths, "dense": get_dense_specs(network)}
            )
            arrays[f"{index}/knots"] = layout.knots
            arrays |= {f"{index}/{position}": array for position, array in enumerate(network.get_weights())}
        settings = {"levels": self.cardinalities, "n_classes": self.class_count, "centre": self.offset}
        return settings | {"networks": networks}, arrays

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Validate and invert a result of `get_state`."""
        networks = []
        for index, spec in enumerate(settings["networks"]):
            layout = EmbeddingLayout(
                settings["levels"], spec["sizes"], spec["widths"], arrays[f"{index}/knots"]
            )
            weights = [arrays[f"{index}/{position}"] for position in range(1 + 2 * len(spec["dense"]))]
            networks.append(build_inference_network(layout, spec["dense"], weights))
        return cls(networks, arrays["factors"], settings["centre"], settings["n_classes"])

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, self.get_state()


def get_dense_specs(network: Network) -> list[list[Any]]:
    """Return the number of units and the activation of each dense layer."""
    return [[layer.units, layer.activation] for layer in network.layers if isinstance(layer, Dense)]


def build_inference_network(
    layout: EmbeddingLayout, dense_specs: Sequence[Sequence[Any]], weights: list[Array]
) -> Network:
    """Return a network with the trained `weights`. The arguments may come from an untrusted file."""
    dense_layers = [Dense(units, activation, init="zeros") for units, activation in dense_specs]
    layers, feature_count = [FeatureEmbedding(layout), *dense_layers], len(layout.cardinalities)
    # The shapes are compared before the network allocates any memory.
    parameters = NetworkArchitecture.from_layers(layers, feature_count, "squared_error").get_parameters()
    if [parameter.shape for parameter in parameters] != [array.shape for array in weights]:
        raise ValueError("the shapes of the arrays do not match the layers")
    network = Network(layers, feature_count, random_state=0)
    network.set_weights(weights)
    return network


def _get_layout(network: Network) -> EmbeddingLayout:
    return cast(FeatureEmbedding, network.layers[0]).layout
