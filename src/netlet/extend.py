"""The public API for custom activations, losses and layers. See docs/development/extending.md."""

from netlet.kernels.activations import VectorPair, register_activation
from netlet.kernels.compiler import kernel
from netlet.kernels.context import KernelContext, partition_range
from netlet.kernels.matrix import Matrix
from netlet.kernels.optimizers import GRADIENT
from netlet.kernels.tracing import formula
from netlet.kernels.vector_math import exp, expm1, log, log1p
from netlet.kernels.vectors import Vector, clamp_max, clamp_min, fma, select, splat, sqrt, sum_lanes
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.layers.base import Layer, register_layer
from netlet.network.losses import register_loss
from netlet.network.state import Parameter, ParameterSlice, Shape
from netlet.utils.onnx_tensor import Tensor
from netlet.utils.typing import Array
from netlet.utils.validation import check_choice, check_float, check_integer, set_frozen_fields

__all__ = [
    "GRADIENT",
    "Array",
    "KernelContext",
    "Layer",
    "Matrix",
    "Parameter",
    "ParameterSlice",
    "ProgramBuilder",
    "Shape",
    "Tensor",
    "TensorBuffers",
    "Vector",
    "VectorPair",
    "check_choice",
    "check_float",
    "check_integer",
    "clamp_max",
    "clamp_min",
    "exp",
    "expm1",
    "fma",
    "formula",
    "kernel",
    "log",
    "log1p",
    "partition_range",
    "register_activation",
    "register_layer",
    "register_loss",
    "select",
    "set_frozen_fields",
    "splat",
    "sqrt",
    "sum_lanes",
]
