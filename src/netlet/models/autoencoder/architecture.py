"""The architecture of an autoencoder, and the dense layers that it defines."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from netlet.models.autoencoder.layers import EncoderDense, TiedDense
from netlet.network.layers.dense import Dense

# The learning rate factor of a sparse latent layer's bias, which must move much further than any weight.
SPARSE_BIAS_RATE_FACTOR = 10.0


class AutoencoderArchitecture(NamedTuple):
    """The hyperparameters that determine an autoencoder's layers."""

    layer_sizes: tuple[int, ...]  # the input count, and each encoder layer's unit count
    activation: str
    latent_activation: str  # of the latent layer
    has_tied_weights: bool = False
    noise: float = 0.0  # the masked fraction, or the standard deviation of Gaussian noise
    has_masking_noise: bool = True  # false for Gaussian noise
    sparsity: float = 0.0  # the target mean activation of a latent unit; 0 disables the penalty
    sparsity_weight: float = 0.0

    @property
    def depth(self) -> int:
        """The number of encoder layers."""
        return len(self.layer_sizes) - 1

    def create_layers(self, output_activation: str) -> Iterator[tuple[Dense, int]]:
        """Yield new encoder layers and then decoder layers, each with its input count."""
        hidden_activations = [self.activation] * (self.depth - 1)
        activations = *hidden_activations, self.latent_activation, *hidden_activations, output_activation
        shapes = pairwise((*self.layer_sizes, *self.layer_sizes[-2::-1]))
        encoder_layers: list[EncoderDense] = []
        for index, ((input_count, unit_count), activation) in enumerate(
            zip(shapes, activations, strict=True)
        ):
            if index < self.depth:
                rate_factor = SPARSE_BIAS_RATE_FACTOR if self.sparsity and index == self.depth - 1 else 1.0
                encoder_layers.append(EncoderDense(unit_count, activation, bias_rate_factor=rate_factor))
                yield encoder_layers[-1], input_count
            elif self.has_tied_weights:
                yield TiedDense(unit_count, activation, encoder_layer=encoder_layers.pop()), input_count
            else:
                yield Dense(unit_count, activation), input_count
