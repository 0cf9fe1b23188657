"""The parameters of `MLPClassifier` and `MLPRegressor`, and their defaults."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from netlet.utils.config_fields import (
    declare_n_jobs,
    declare_parameter,
    declare_random_state,
)
from netlet.utils.constraints import (
    BOOLEAN,
    FRACTION,
    NON_NEGATIVE_NUMBER,
    NONE,
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    UNIT_INTERVAL,
    VERBOSITY,
    Constraint,
    require_choice,
    require_layer_sizes,
    require_random_state,
)

_INFINITY = Constraint("inf", lambda value: isinstance(value, float) and value == float("inf"))


@dataclass(repr=False, eq=False)
class MLPConfig:
    """The hyperparameters that `MLPClassifier` and `MLPRegressor` share."""

    hidden_layer_sizes: Any = declare_parameter(
        (100,), require_layer_sizes(min_layer_count=0), "Number of units in each hidden layer."
    )
    activation: str = declare_parameter(
        "relu",
        require_choice("relu", "tanh", "logistic", "identity"),
        "Activation function of the hidden layers.",
    )
    _: KW_ONLY
    solver: str = declare_parameter(
        "adam",
        require_choice("adam", "sgd", "lbfgs", "soap", "muon"),
        "Optimizer: Adam, stochastic gradient descent, full-batch L-BFGS, SOAP or Muon. The last two use "
        "the default decay rates and epsilon of `netlet.SOAP` and `netlet.Muon`.",
    )
    alpha: float = declare_parameter(
        0.0001,
        NON_NEGATIVE_NUMBER,
        "Strength of the L2 penalty on the weights. It is divided by the batch size, or by the batch's "
        "total sample weight.",
    )
    batch_size: int | str = declare_parameter(
        "auto",
        POSITIVE_INTEGER | require_choice("auto"),
        "Minibatch size, except for L-BFGS. 'auto' is min(200, n_samples).",
    )
    learning_rate: str = declare_parameter(
        "constant",
        require_choice("constant", "invscaling", "adaptive"),
        "Learning rate schedule of SGD. 'invscaling' divides the initial rate by (t_ + 1) ** power_t, and "
        "'adaptive' divides the rate by 5 at each plateau instead of stopping.",
    )
    learning_rate_init: float = declare_parameter(
        0.001, POSITIVE_NUMBER, "Initial learning rate, except for L-BFGS."
    )
    power_t: float = declare_parameter(0.5, NON_NEGATIVE_NUMBER, "Exponent of the 'invscaling' schedule.")
    max_iter: int = declare_parameter(
        200, POSITIVE_INTEGER, "Maximum number of epochs, or of L-BFGS iterations, in one call of `fit`."
    )
    shuffle: bool = declare_parameter(True, BOOLEAN, "Whether to shuffle the samples in each epoch.")
    random_state: Any = declare_random_state(require_random_state(max_seed=2**32 - 1))
    tol: float = declare_parameter(
        0.0001,
        NON_NEGATIVE_NUMBER,
        "Minimum improvement of the loss or validation score that resets `n_iter_no_change`. For L-BFGS, "
        "the gradient tolerance.",
    )
    verbose: bool | int = declare_parameter(False, VERBOSITY, "Whether to print the loss after each epoch.")
    warm_start: bool = declare_parameter(
        False, BOOLEAN, "Whether `fit` continues from the weights of the previous fit."
    )
    momentum: float = declare_parameter(0.9, UNIT_INTERVAL, "Momentum coefficient of SGD.")
    nesterovs_momentum: bool = declare_parameter(True, BOOLEAN, "Whether SGD uses Nesterov momentum.")
    early_stopping: bool = declare_parameter(
        False,
        BOOLEAN,
        "Whether to stop when the validation score stops improving, and restore the best weights.",
    )
    validation_fraction: float = declare_parameter(
        0.1, FRACTION, "Fraction of the samples held out for early stopping, unless `fit` is given `X_val`."
    )
    beta_1: float = declare_parameter(0.9, FRACTION, "Decay rate of Adam's first moment estimate.")
    beta_2: float = declare_parameter(0.999, FRACTION, "Decay rate of Adam's second moment estimate.")
    epsilon: float = declare_parameter(
        1e-8, POSITIVE_NUMBER, "Constant added to the denominator of Adam's update, for numerical stability."
    )
    n_iter_no_change: float = declare_parameter(
        10,
        POSITIVE_INTEGER | _INFINITY,
        "Training stops after more than this many consecutive epochs without an improvement of `tol`.",
    )
    max_fun: int = declare_parameter(15000, POSITIVE_INTEGER, "Maximum number of loss evaluations of L-BFGS.")
    standardize: str | bool = declare_parameter(
        "auto",
        require_choice("auto") | BOOLEAN,
        "Whether to standardize the features and regression targets. 'auto' does so only if they are badly "
        "scaled.",
    )
    dropout: float = declare_parameter(0.0, FRACTION, "Dropout rate of the hidden layers.")
    input_dropout: float = declare_parameter(0.0, FRACTION, "Dropout rate of the inputs.")
    batch_norm: bool = declare_parameter(
        False, BOOLEAN, "Whether to apply batch normalization before the activation of each hidden layer."
    )
    pretrain: Any = declare_parameter(
        None,
        None,
        "Unsupervised pretraining. 'rbm' or 'autoencoder' pretrains the hidden layers greedily, layer by "
        "layer. A fitted `DBN`, RBM or `Autoencoder`, or a list of them, initializes the first hidden "
        "layers.",
    )
    pretrain_iter: int | None = declare_parameter(
        None,
        POSITIVE_INTEGER | NONE,
        "Number of pretraining epochs for each layer. None uses the default of the pretraining model.",
    )
    n_jobs: int | None = declare_n_jobs()
