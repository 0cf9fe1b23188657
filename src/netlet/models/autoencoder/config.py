"""The parameters of `Autoencoder`."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from netlet.errors import InputError
from netlet.kernels.activations import ELEMENTWISE_ACTIVATIONS
from netlet.network.optimizers import Adam
from netlet.utils.config_fields import (
    declare_n_jobs,
    declare_parameter,
    declare_random_state,
    validate_parameters,
)
from netlet.utils.constraints import (
    BOOLEAN_OR_BIT,
    NON_NEGATIVE_NUMBER,
    NONE,
    POSITIVE_FRACTION,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    VERBOSITY,
    Constraint,
    require_choice,
    require_layer_sizes,
)
from netlet.utils.random import RandomState
from netlet.utils.validation import check_layer_sizes

_SIGMOIDS = ("sigmoid", "logistic")
ACTIVATION = Constraint(
    "the name of an elementwise activation other than 'exp'",
    lambda name: (
        isinstance(name, str) and name != "exp" and (name in ELEMENTWISE_ACTIVATIONS or name == "logistic")
    ),
    known_names=ELEMENTWISE_ACTIVATIONS,
)
LOSSES = {"cross_entropy": "sigmoid", "squared_error": "identity"}  # the output activation of each loss
_MIN_DEFAULT_EPOCHS, _MAX_DEFAULT_EPOCHS, _MIN_DEFAULT_STEPS = 20, 1000, 2000
_SPARSE_DEFAULT_ALPHA = 0.002  # without an L2 penalty, the filters of a sparse autoencoder are noisy


@dataclass(repr=False, eq=False)
class AutoencoderConfig:
    """The hyperparameters of `Autoencoder`, with the methods that resolve those whose default is None."""

    hidden_layer_sizes: Any = declare_parameter(
        (128, 10),
        require_layer_sizes(min_layer_count=1),
        "Number of units in each encoder layer; the last is the latent dimension. The decoder mirrors the "
        "encoder.",
    )
    _: KW_ONLY
    activation: str = declare_parameter(
        "silu",
        ACTIVATION,
        "Activation function of the hidden layers, such as 'relu', 'silu', 'sigmoid' or 'tanh'.",
    )
    code_activation: str | None = declare_parameter(
        None,
        ACTIVATION | NONE,
        "Activation function of the latent layer. None is 'sigmoid' if `sparsity` is set, and otherwise "
        "'identity'.",
    )
    noise: float = declare_parameter(
        0.0,
        NON_NEGATIVE_NUMBER | NONE,
        "Input corruption for a denoising autoencoder: the masking probability, or the standard deviation "
        "of Gaussian noise.",
    )
    noise_kind: str = declare_parameter(
        "masking", require_choice("masking", "gaussian"), "Type of the input corruption."
    )
    sparsity: float | None = declare_parameter(
        None,
        POSITIVE_FRACTION | NONE,
        "Target mean activation of each latent unit. None disables the sparsity penalty.",
    )
    sparsity_weight: float = declare_parameter(
        1.0,
        NON_NEGATIVE_NUMBER,
        "Weight of the sparsity penalty, relative to the reconstruction loss of one sample.",
    )
    tied_weights: bool = declare_parameter(
        False, BOOLEAN_OR_BIT, "Whether the decoder uses the transposed weights of the encoder."
    )
    loss: str = declare_parameter(
        "auto",
        require_choice("auto", *LOSSES),
        "Reconstruction loss. 'cross_entropy' uses a sigmoid output, and 'squared_error' a linear one. "
        "'auto' selects cross-entropy if the data lies in [0, 1] and spans at least half of that range.",
    )
    standardize: str | bool = declare_parameter(
        "auto",
        require_choice("auto") | BOOLEAN_OR_BIT,
        "Whether to scale each feature separately. False uses one scale for all, which preserves relative "
        "distances. 'auto' is True if the features' standard deviations differ more than tenfold.",
    )
    max_iter: int | None = declare_parameter(
        None,
        POSITIVE_INTEGER | NONE,
        "Number of epochs. None is 20, or for a small dataset enough for 2,000 steps, up to 1,000.",
    )
    batch_size: int = declare_parameter(128, POSITIVE_INTEGER, "Minibatch size.")
    learning_rate: float | None = declare_parameter(
        None,
        POSITIVE_NUMBER | NONE,
        "Peak learning rate of Adam, with a warmup over 5% of the steps and then a linear decay to zero. "
        "None is min(0.05 / sqrt(largest layer size), 0.01), and four times that for a single sigmoid "
        "layer.",
    )
    weight_decay: float = declare_parameter(
        0.05,
        NON_NEGATIVE_NUMBER,
        "Decoupled weight decay: each step multiplies the weights by 1 - learning_rate * weight_decay.",
    )
    alpha: float | None = declare_parameter(
        None,
        NON_NEGATIVE_NUMBER | NONE,
        "Strength of the L2 penalty, which adds alpha / 2 times the sum of squared weights to the mean "
        "loss. None is 0.002 if `sparsity` is set, and otherwise 0.",
    )
    random_state: RandomState = declare_random_state()
    verbose: bool | int = declare_parameter(False, VERBOSITY, "Whether to print the loss after each epoch.")
    n_jobs: int | None = declare_n_jobs()

    def _check_parameters(self) -> None:
        """Raise `InputError` for an invalid parameter, or an invalid combination of parameters."""
        validate_parameters(self)
        if self.noise_kind == "masking" and (self.noise or 0) >= 1:
            raise InputError(f"noise must be a number in [0, 1) for masking noise, got {self.noise!r}")
        if self.sparsity is not None and self._get_code_activation() not in _SIGMOIDS:
            raise InputError(f"sparsity requires a sigmoid code_activation, got {self.code_activation!r}")

    def _get_layer_sizes(self) -> tuple[int, ...]:
        return tuple(check_layer_sizes(self.hidden_layer_sizes))

    def _get_code_activation(self) -> str:
        if self.code_activation is None:
            return "identity" if self.sparsity is None else "sigmoid"
        return self.code_activation

    def _has_sigmoid_first_layer(self) -> bool:
        is_deep = len(self._get_layer_sizes()) > 1
        return (self.activation if is_deep else self._get_code_activation()) in _SIGMOIDS

    def _get_epoch_count(self, row_count: int) -> int:
        if self.max_iter is not None:
            return int(self.max_iter)
        steps_per_epoch = math.ceil(row_count / self.batch_size)
        epoch_count = math.ceil(_MIN_DEFAULT_STEPS / steps_per_epoch)
        return min(max(_MIN_DEFAULT_EPOCHS, epoch_count), _MAX_DEFAULT_EPOCHS)

    def _get_alpha(self) -> float:
        if self.alpha is None:
            return 0.0 if self.sparsity is None else _SPARSE_DEFAULT_ALPHA
        return float(self.alpha)

    def _create_optimizer(self) -> Adam:
        learning_rate, sizes = self.learning_rate, self._get_layer_sizes()
        if learning_rate is None:
            # The sigmoid's derivative is at most 1 / 4.
            factor = 4 if self._has_sigmoid_first_layer() and len(sizes) == 1 else 1
            learning_rate = min(factor * 0.05 / math.sqrt(max(sizes)), factor * 0.01)
        return Adam(learning_rate, beta2=0.99, schedule="linear", warmup=0.05, weight_decay=self.weight_decay)
