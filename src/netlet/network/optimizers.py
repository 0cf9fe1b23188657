"""Optimizer configurations. They are immutable: the network holds the optimizer state."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from netlet.errors import InputError
from netlet.kernels.context import OptimizerParameters
from netlet.kernels.optimizers import ADAM, MOMENTUM, NESTEROV, PLAIN_SGD
from netlet.network.preconditioners import MatrixRule
from netlet.network.state import NetworkState
from netlet.utils.typing import Array
from netlet.utils.validation import check_choice, check_float, check_integer, set_frozen_fields

# Each maps the fraction of the steps completed to a factor on the learning rate.
SCHEDULES: dict[str, Callable[[Array], Array]] = {
    "constant": np.ones_like,
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: 0.5 + 0.5 * np.cos(np.pi * progress),
}


@dataclass(frozen=True)
class FirstOrderOptimizer(ABC):
    """learning_rate: The base learning rate, which the schedule multiplies.
    schedule: The learning rate schedule over one call of `fit`: "constant"; "linear" or "cosine" decay to
        zero; or a function from the fraction of the steps completed, in [0, 1), to a factor.
    warmup: The fraction of the steps over which the learning rate rises linearly, before the schedule starts.
    weight_decay: Decoupled weight decay: each step multiplies the weight matrices by 1 - rate * weight_decay.
    clip: The maximum Euclidean norm of the entire gradient; a larger gradient is scaled down to it.
    """

    learning_rate: float
    _: KW_ONLY
    schedule: str | Callable[[float], float] = "constant"
    warmup: float = 0.0
    weight_decay: float = 0.0
    clip: float | None = None
    default_epochs = 1

    def __post_init__(self) -> None:
        check_float("learning_rate", self.learning_rate)
        check_float("warmup", self.warmup, upper_bound=1)
        check_float("weight_decay", self.weight_decay)
        if self.clip is not None:
            check_float("clip", self.clip, positive=True)
        if not callable(self.schedule):
            check_choice("schedule", self.schedule, SCHEDULES)

    @property
    @abstractmethod
    def kernel_parameters(self) -> OptimizerParameters:
        """The update rule and its constants, in the form that kernels read."""

    @property
    def matrix_rule(self) -> MatrixRule | None:
        """The update rule of the weight matrices, or None if `kernel_parameters` also applies to them."""
        return None

    def initialize_state(self, state: NetworkState) -> None:
        """Select this optimizer's rules in `state`. A change of rules resets the optimizer state."""
        matrix_rule = self.matrix_rule
        state.set_update_rule(self.kernel_parameters.update_rule, matrix_rule.name if matrix_rule else None)

    @cached_property
    def constant_rate(self) -> Array | None:
        """The learning rate as an array of shape (1, 1), or None if it varies."""
        if self.schedule == "constant" and not self.warmup:
            return np.full((1, 1), self.learning_rate, float)
        return None

    def compute_learning_rates(self, steps: Array, total_steps: float) -> Array:
        """Return the learning rate at each of the 0-based `steps` in a run of `total_steps`."""
        warmup_steps = self.warmup * total_steps
        progress = np.maximum(steps - warmup_steps, 0) / (total_steps - warmup_steps)
        if callable(self.schedule):
            factors = np.array([self.schedule(fraction) for fraction in progress.tolist()], float)
            is_valid = (factors >= 0) & (factors < np.inf)
            if not is_valid.all():
                raise InputError(f"schedule must return a finite number >= 0, got {factors[~is_valid][0]}")
        else:
            factors = SCHEDULES[self.schedule](progress)
        warmup_factors = np.minimum((steps + 1) / max(warmup_steps, 1), 1)
        learning_rates: Array = self.learning_rate * factors * warmup_factors
        return learning_rates


def _document_common_parameters[OptimizerT: FirstOrderOptimizer](cls: type[OptimizerT]) -> type[OptimizerT]:
    """Append the parameters of `FirstOrderOptimizer` to the docstring of `cls`."""
    cls.__doc__ = f"{cls.__doc__}{FirstOrderOptimizer.__doc__}"
    return cls


@_document_common_parameters
@dataclass(frozen=True)
class SGD(FirstOrderOptimizer):
    """Stochastic gradient descent: v = momentum v - rate g, then w += v, for the gradient g.

    momentum: The decay of the velocity v, in [0, 1).
    nesterov: Whether to use Nesterov momentum: w += momentum v - rate g.
    """

    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_float("momentum", self.momentum, upper_bound=1)

    @cached_property
    def kernel_parameters(self) -> OptimizerParameters:
        update_rule = (NESTEROV if self.nesterov else MOMENTUM) if self.momentum else PLAIN_SGD
        return OptimizerParameters(
            update_rule, self.momentum, weight_decay=self.weight_decay, clip_norm=self.clip or 0.0
        )


@_document_common_parameters
@dataclass(frozen=True)
class Adam(FirstOrderOptimizer):
    """The Adam optimizer (Kingma and Ba, 2015): w -= rate m / (√v + epsilon).

    beta1, beta2: The decay rates of m and v, the bias-corrected moving averages of the gradient g and g².
    epsilon: A small constant that prevents division by zero.
    """

    learning_rate: float = 0.001
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_float("beta1", self.beta1, upper_bound=1)
        check_float("beta2", self.beta2, upper_bound=1)
        check_float("epsilon", self.epsilon, positive=True)

    @cached_property
    def kernel_parameters(self) -> OptimizerParameters:
        return OptimizerParameters(
            ADAM, self.beta1, self.beta2, self.epsilon, self.weight_decay, self.clip or 0.0
        )


@_document_common_parameters
@dataclass(frozen=True)
class SOAP(Adam):
    """SOAP (Vyas et al., 2024): Adam in the eigenbases of each matrix's gradient statistics.

    Matrices are updated in blocks of at most 128 by 128. Vectors, such as biases, take Adam's step.

    beta1, beta2, epsilon: As in `Adam`.
    statistics_decay: The decay rate of the moving sums of G Gᵀ and Gᵀ G, for the gradient G.
    refresh_period: The number of steps between two updates of the eigenbases.
    """

    learning_rate: float = 0.003
    beta1: float = 0.97
    beta2: float = 0.95
    _: KW_ONLY
    statistics_decay: float = 0.9
    refresh_period: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        check_float("statistics_decay", self.statistics_decay, upper_bound=1)
        set_frozen_fields(self, refresh_period=check_integer("refresh_period", self.refresh_period))

    @property
    def matrix_rule(self) -> MatrixRule:
        return MatrixRule("soap", float(self.statistics_decay), min(self.refresh_period, 2**53))


@_document_common_parameters
@dataclass(frozen=True)
class Muon(Adam):
    """Muon (Jordan et al., 2024): orthogonalized Nesterov momentum for each weight matrix.

    Matrices are updated in blocks of at most 128 by 128. Vectors, such as biases, take Adam's step.

    momentum: The decay rate of the matrices' momentum, in [0, 1).
    beta1, beta2: As in `Adam`, for the vectors.
    epsilon: A small constant that prevents division by zero.
    """

    learning_rate: float = 0.003
    beta2: float = 0.95
    _: KW_ONLY
    momentum: float = 0.95

    def __post_init__(self) -> None:
        super().__post_init__()
        check_float("momentum", self.momentum, upper_bound=1)

    @property
    def matrix_rule(self) -> MatrixRule:
        return MatrixRule("muon", float(self.momentum))


@dataclass(frozen=True, kw_only=True)
class LBFGS:
    """Limited-memory BFGS on the full batch. One iteration counts as one epoch.

    memory: The number of past iterations that approximate the Hessian.
    tolerance: Stop when no component of the gradient exceeds this in absolute value.
    weight_decay: An L2 penalty: add weight_decay / 2 times the sum of the squared weights, excluding biases.
    """

    memory: int = 10
    tolerance: float = 1e-8
    weight_decay: float = 0.0
    default_epochs = 1000

    def __post_init__(self) -> None:
        check_float("tolerance", self.tolerance)
        check_float("weight_decay", self.weight_decay)
        set_frozen_fields(self, memory=check_integer("memory", self.memory))


Optimizer = SGD | Adam | SOAP | Muon | LBFGS
