"""The architecture of a network: its layers, validated against one another and against the loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from netlet.errors import InputError
from netlet.network.layers.base import Layer
from netlet.network.layers.dense import Dense
from netlet.network.losses import Loss
from netlet.network.state import Parameter, Shape
from netlet.utils.validation import check_integer

# Bounds of a typical image, for detecting a channels-first shape.
_MAX_CHANNEL_COUNT = 4
_MAX_HEIGHT_TO_WIDTH_RATIO = 2


class NetworkArchitecture(NamedTuple):
    """The immutable structure of a network, without its parameter values."""

    layers: tuple[Layer, ...]
    shapes: tuple[Shape, ...]  # per row: the input shape, then the output shape of each layer
    loss: Loss
    uses_split_backprop: (
        bool  # backprop="split": backpropagate through the weights, without activation derivatives
    )
    flop_count: int  # approximate operations in the forward pass of one row

    @classmethod
    def from_layers(
        cls,
        layers: Sequence[Layer],
        input_shape: Any,
        loss: str,
        split_rule: bool = False,
        loss_parameter: float | None = None,
    ) -> NetworkArchitecture:
        """Validate the layers and the loss, and infer the output shape of each layer."""
        if not isinstance(layers, Sequence) or not all(isinstance(layer, Layer) for layer in layers):
            raise InputError(f"layers must be a list such as [Dense(10, 'relu'), ...], got {layers!r}")
        if split_rule and not all(isinstance(layer, Dense) for layer in layers):
            raise InputError("backprop='split' supports Dense layers only")
        for layer in layers[1:]:
            if layer.must_be_first:
                raise InputError(f"{type(layer).__name__} must be the first layer")
        input_sizes = (list(input_shape) if np.iterable(input_shape) else []) or [input_shape]
        shapes = [tuple(check_integer("input_shape", size) for size in input_sizes)]
        flop_count = 0
        for layer in layers:
            shapes.append(layer.compute_output_shape(shapes[-1]))
            flop_count += layer.estimate_flops(shapes[-2])
        if not layers:
            raise InputError("layers must contain at least one layer")
        validated_loss = Loss.from_name(loss, loss_parameter, layers[-1], shapes[-1])
        return cls(tuple(layers), tuple(shapes), validated_loss, split_rule, flop_count)

    @property
    def layers_before_loss(self) -> tuple[Layer, ...]:
        """The layers, without an output activation that is fused into the loss."""
        return (*self.layers[:-1], self.loss.last_layer)

    def get_parameters(self) -> list[Parameter]:
        """Return the parameters of all layers, in layer order."""
        return [
            parameter
            for layer, input_shape in zip(self.layers, self.shapes, strict=False)
            for parameter in layer.get_parameters(input_shape)
        ]


def is_likely_channels_first(shape: Shape) -> bool:
    """Return whether `shape` is probably (channels, height, width).

    It is true for (3, 32, 32) and (1, 28, 28), and false for the 9-channel signal (1, 128, 9).
    """
    if len(shape) != 3 or not shape[0] <= _MAX_CHANNEL_COUNT < min(shape[1:]):
        return False
    return shape[0] > 1 or shape[1] <= _MAX_HEIGHT_TO_WIDTH_RATIO * shape[2]
