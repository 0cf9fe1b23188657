"""The pooling and flattening layers, which have no parameters."""

import math
from dataclasses import dataclass, replace

import numpy as np

from netlet.kernels.conv import pooling
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.layers.base import Layer, register_layer
from netlet.network.layers.windows import (
    SizePair,
    allocate_image_buffer,
    allocate_image_output,
    check_image_shape,
    check_pair,
    compute_window_offsets,
)
from netlet.network.state import ParameterSlice, Shape
from netlet.utils.onnx_tensor import Tensor
from netlet.utils.typing import Array
from netlet.utils.validation import set_frozen_fields


@dataclass(frozen=True, init=False)
class _Pool2D(Layer):
    """The shared implementation of max pooling and average pooling."""

    size: SizePair

    def __init__(self, size: int | SizePair) -> None:
        set_frozen_fields(self, size=check_pair("size", size))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        check_image_shape(self, input_shape, self.size)
        height, width, channel_count = input_shape
        return height // self.size[0], width // self.size[1], channel_count

    def estimate_flops(self, input_shape: Shape) -> int:
        return 8 * math.prod(input_shape)

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        height, width, channel_count = x.shape
        window_area = math.prod(self.size)
        if window_area == 1:
            return x
        strides = width * channel_count, channel_count
        window_offsets, member_offsets = compute_window_offsets(x.shape, self.size, strides)
        y = allocate_image_output(
            program, self.compute_output_shape(x.shape), x.grad_preactivation is not None
        )
        if isinstance(self, MaxPool2D):
            argmax = y.value if y.grad_preactivation is None else allocate_image_buffer(program, y.shape)
            program.append_call(
                pooling.max_pool, x.value, window_offsets[None], member_offsets[None], y.value, argmax
            )
        else:
            argmax = y.value[:0]  # an empty matrix selects the backward pass of average pooling
            program.append_call(
                pooling.average_pool, x.value, window_offsets[None], member_offsets[None], y.value
            )

        @program.register_backward
        def append_backward_pass() -> None:
            if x.grad_preactivation is None:
                return
            # For each input pixel: the output offset of its window, and its index within that window.
            pixel_windows = np.zeros((height * width, 2), np.int64)
            pixel_indices = (window_offsets[:, None] + member_offsets) // channel_count
            pixel_windows[:, pooling.MEMBER_INDEX] = pooling.NO_WINDOW
            pixel_windows[pixel_indices, pooling.MEMBER_INDEX] = np.arange(window_area)
            pixel_windows[pixel_indices, pooling.OUTPUT_OFFSET] = (
                np.arange(len(window_offsets))[:, None] * channel_count
            )
            program.append_call(
                pooling.backward,
                y.grad_preactivation,
                argmax,
                pixel_windows,
                x.grad_preactivation,
                window_area,
                x.has_derivative,
            )

        return y


@register_layer
class MaxPool2D(_Pool2D):
    """Take the maximum of each channel over non-overlapping windows. `size` is an integer or a pair.

    Incomplete windows at the edges are dropped. In a tie, the first maximum in row-major order receives the
    gradient.
    """

    def build_onnx(self, x: Tensor, input_shape: Shape, *weights: Array) -> Tensor:
        return x.apply_image_op("MaxPool", kernel_shape=self.size, strides=self.size)


@register_layer
class AvgPool2D(_Pool2D):
    """Take the mean of each channel over the same windows as `MaxPool2D`."""

    def build_onnx(self, x: Tensor, input_shape: Shape, *weights: Array) -> Tensor:
        return x.apply_image_op("AveragePool", kernel_shape=self.size, strides=self.size)


@register_layer
@dataclass(frozen=True)
class Flatten(Layer):
    """Reshape each image to one dimension, in row-major order: height, then width, then channels."""

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (math.prod(input_shape),)

    def estimate_flops(self, input_shape: Shape) -> int:
        return 1

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        return replace(x, shape=self.compute_output_shape(x.shape))

    def build_onnx(self, x: Tensor, input_shape: Shape, *weights: Array) -> Tensor:
        return x.op("Flatten")
