"""The input layer that standardizes and augments images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from netlet.errors import InputError
from netlet.kernels.activations import multiply_elementwise
from netlet.kernels.conv import preprocessing
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.layers.base import Layer, register_layer
from netlet.network.layers.windows import check_image_shape
from netlet.network.state import ParameterSlice, Shape
from netlet.utils.onnx_tensor import Tensor
from netlet.utils.typing import Array
from netlet.utils.validation import check_float, check_integer, set_frozen_fields


@register_layer
@dataclass(frozen=True)
class ImageInput(Layer):
    """Standardize images: y = (x - centre) / spread. It must be the first layer.

    `centre` and `spread` are scalars or have one value per channel. In training, each image is first
    translated randomly by up to `shift` pixels along each axis, at most a quarter of that axis, with edge
    padding. With `flip`, it is also mirrored horizontally with probability 0.5.
    """

    centre: float | Sequence[float] = 0.0
    spread: float | Sequence[float] = 1.0
    shift: int = 0
    flip: bool = False
    must_be_first = True

    def __post_init__(self) -> None:
        centers, spreads = np.ravel(self.centre).tolist(), np.ravel(self.spread).tolist()
        if not all(isinstance(center, int | float) and math.isfinite(center) for center in centers):
            raise InputError(f"centre must contain finite numbers, got {self.centre!r}")
        set_frozen_fields(
            self,
            centre=tuple(map(float, centers)),
            spread=tuple(check_float("spread", spread, positive=True) for spread in spreads),
            shift=check_integer("shift", self.shift, minimum=0),
            flip=bool(self.flip),
            is_random=bool(self.shift or self.flip),
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        check_image_shape(self, input_shape)
        channel_count = input_shape[2]
        if not {np.size(self.centre), np.size(self.spread)} <= {1, channel_count}:
            raise InputError(
                f"centre and spread must have one value, or one for each of {channel_count} channels, "
                f"got {np.size(self.centre)} and {np.size(self.spread)}"
            )
        return input_shape

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        height, width, _ = x.shape
        column_count = math.prod(x.shape)
        scaling = program.allocate_buffer(column_count, row_count=2)
        scaling[preprocessing.CENTER] = np.broadcast_to(self.centre, x.shape).ravel()
        scaling[preprocessing.FACTOR] = np.broadcast_to(np.reciprocal(self.spread), x.shape).ravel()
        source, y = x.value, program.allocate_buffer(column_count)
        if program.spec.training and self.is_random:
            max_shifts = min(self.shift, height // 4), min(self.shift, width // 4)
            program.append_call(
                preprocessing.augment_images,
                source,
                y,
                height,
                width,
                *max_shifts,
                self.flip,
                program.layer_index,
            )
            source = y
        program.append_call(preprocessing.standardize_images, source, scaling, y)
        if (gradient := x.grad_preactivation) is not None:  # only in `input_gradients`, without augmentation
            factors = np.broadcast_to(scaling[preprocessing.FACTOR], gradient.shape)
            program.register_backward(
                partial(program.append_call, multiply_elementwise, gradient, factors, gradient)
            )
        return TensorBuffers(x.shape, y, gradient)

    def build_onnx(self, x: Tensor, input_shape: Shape, *weights: Array) -> Tensor:
        return (x - self.centre) * np.reciprocal(self.spread)
