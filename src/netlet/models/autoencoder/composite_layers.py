"""An autoencoder's encoder and decoder as single layers. Each declares all parameters, to share one state."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from netlet.kernels import gather
from netlet.kernels.autoencoder import noise, reconstruction, sparsity
from netlet.kernels.mlp import scaling
from netlet.models.autoencoder.architecture import AutoencoderArchitecture
from netlet.models.autoencoder.scaler import AutoencoderScaler
from netlet.network.builder import ProgramBuilder, TensorBuffers
from netlet.network.layers.base import Layer
from netlet.network.layers.dense import Dense
from netlet.network.program import SyncMode
from netlet.network.state import Parameter, ParameterSlice, Shape
from netlet.utils.typing import Array


@dataclass(frozen=True, eq=False)
class AutoencoderLayer(Layer):
    """The base class of the layers that run the encoder, the decoder, or both."""

    architecture: AutoencoderArchitecture
    scaler: AutoencoderScaler
    activation: str  # of the decoder's output

    def compute_output_shape(self, shape: Shape) -> Shape:
        return self.architecture.layer_sizes[:1]

    def get_parameters(self, shape: Shape) -> list[Parameter]:
        """Return the dense layers' parameters, followed by the sparsity penalty's Lagrange multipliers."""
        layers = self.architecture.create_layers(self.activation)
        dense_parameters = [
            item for layer, input_count in layers for item in layer.get_parameters((input_count,))
        ]
        return [
            *dense_parameters,
            Parameter("multipliers", self.architecture.layer_sizes[-1:], learning_rate_factor=0),
        ]

    def estimate_flops(self, shape: Shape) -> int:
        """Return the operations for one row in the encoder, or equally in the decoder."""
        return sum(2 * n * m + 8 * (n + m) for n, m in pairwise(self.architecture.layer_sizes))

    def _create_stacks(self, slices: Sequence[ParameterSlice]) -> tuple[_LayerStack, _LayerStack]:
        """Return the encoder and the decoder, for use in one program."""
        remaining_slices = iter(slices)
        layers = [
            (layer, [next(remaining_slices) for _ in layer.get_parameters((input_count,))])
            for layer, input_count in self.architecture.create_layers(self.activation)
        ]
        encoder, decoder = layers[: self.architecture.depth], layers[self.architecture.depth :]
        if self.architecture.has_tied_weights:
            for (_, decoder_slices), (_, encoder_slices) in zip(decoder, reversed(encoder), strict=True):
                decoder_slices.insert(0, encoder_slices[0])
        return _LayerStack(encoder), _LayerStack(decoder)

    def append_gather(self, program: ProgramBuilder, row_indices: Array, x: Array, first_column: int) -> None:
        program.append_call(
            scaling.gather_standardized, row_indices, program.inputs, self.scaler.table, x, first_column
        )


class _LayerStack(NamedTuple):
    """Consecutive dense layers, each with its parameter slices."""

    dense_layers: list[tuple[Dense, list[ParameterSlice]]]

    def build_forward(self, program: ProgramBuilder, x: TensorBuffers) -> TensorBuffers:
        for layer, slices in self.dense_layers:
            x = layer.build(program, x, *slices)
        return x


class Encode(AutoencoderLayer):
    """Maps unscaled rows to their latent representations."""

    def compute_output_shape(self, shape: Shape) -> Shape:
        return self.architecture.layer_sizes[-1:]

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        encoder, _ = self._create_stacks(slices)
        return encoder.build_forward(program, x)


class Decode(AutoencoderLayer):
    """Maps latent representations to scaled reconstructions."""

    append_gather = Layer.append_gather  # latent values are not scaled

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        _, decoder = self._create_stacks(slices)
        return decoder.build_forward(program, x)


@dataclass(frozen=True, eq=False)
class EncodeDecode(AutoencoderLayer):
    """Maps rows to reconstructions, with the rows as targets. Training adds noise to the encoder's input."""

    latent_limits: Array | None = None  # (2, latent units), padded: the range to which they are clipped
    is_random = True

    def estimate_flops(self, shape: Shape) -> int:
        return 2 * super().estimate_flops(shape)

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        architecture = self.architecture
        encoder, decoder = self._create_stacks(slices)
        program.generated_targets = x.value
        if self.scaler.is_bounded:  # the targets of a sigmoid output are unscaled
            program.generated_targets = program.allocate_buffer(x.value.shape[1])
            program.append_call(
                gather.gather_rows, program.row_indices, program.inputs, program.generated_targets
            )
        if program.spec.training and architecture.noise:
            x = self._add_noise(program, x)
        latent = encoder.build_forward(program, x)
        if self.latent_limits is not None:
            program.append_call(reconstruction.clip_latent, latent.value, self.latent_limits)

        @program.register_backward
        def append_backward_pass() -> None:
            if architecture.sparsity:
                penalty = (
                    program.get_vector_parameters(slices[-1]),
                    architecture.sparsity,
                    architecture.sparsity_weight,
                )
                program.append_call(
                    sparsity.add_penalty_gradient,
                    latent.value,
                    latent.grad_preactivation,
                    *penalty,
                    sync_mode=SyncMode.BARRIER,
                )

        return decoder.build_forward(program, latent)

    def _add_noise(self, program: ProgramBuilder, x: TensorBuffers) -> TensorBuffers:
        """Append the noise kernel, and return its output. It overwrites `x`, unless `x` is the target."""
        scaler, noise_level, column_count = self.scaler, self.architecture.noise, x.value.shape[1]
        y = x if scaler.is_bounded else TensorBuffers(x.shape, program.allocate_buffer(column_count))
        column_values = program.allocate_buffer(column_count, row_count=1)
        if self.architecture.has_masking_noise:
            column_values[:] = (scaler.mask_value - scaler.center) * scaler.factor
            program.append_call(noise.apply_masking_noise, x.value, column_values, y.value, noise_level)
        else:
            column_values[:] = noise_level * scaler.noise_scale * scaler.factor
            table = np.resize(_get_normal_table(), (1, noise.NORMAL_TABLE_SIZE + program.lane_count)).astype(
                program.dtype
            )
            program.append_call(noise.add_gaussian_noise, x.value, column_values, y.value, table)
        return y


@functools.cache
def _get_normal_table() -> Array:
    """Return standard normal values with no circular autocorrelation: a flat spectrum with random phases."""
    spectrum = np.exp(2j * np.pi * np.random.default_rng(0).random(noise.NORMAL_TABLE_SIZE // 2 + 1))
    spectrum[[0, -1]] = 0, 1
    values = np.fft.irfft(spectrum)
    return np.asarray(values / values.std())


@dataclass(frozen=True)
class SquaredError(Layer):
    """Follows `EncodeDecode`, and outputs each value's squared error, or their sum for each row."""

    sums_rows: bool

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (1,) if self.sums_rows else shape

    def build(self, program: ProgramBuilder, x: TensorBuffers, *slices: ParameterSlice) -> TensorBuffers:
        row_sums = TensorBuffers((1,), program.allocate_buffer(1))
        program.append_call(
            reconstruction.compute_squared_errors, x.value, program.generated_targets, row_sums.value
        )
        return row_sums if self.sums_rows else x
