"""The time to equal test error on smooth functions: netlet's SOAP or Muon against JAX with Adam and Muon.

The target is the test RMSE of 16,000 steps of JAX with Adam, at the best of three learning rates. Each other
optimizer has a rate of 0.01, and is restarted with more steps until it reaches the target. All start from the
same 64-64 SiLU network, with 5,000 rows, batches of 256 and a linear schedule. Compilation is excluded.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks.command import Command
from benchmarks.markdown import print_header, print_row
from benchmarks.smooth_functions import FUNCTIONS
from benchmarks.timing import wait_until_idle
from benchmarks.workloads import Weights
from netlet import SOAP, Dense, Muon, Network
from netlet.utils.typing import Array

TRAIN_ROW_COUNT, TEST_ROW_COUNT, BATCH_SIZE = 5000, 5000, 256
STEPS_PER_EPOCH = -(-TRAIN_ROW_COUNT // BATCH_SIZE)
ADAM_LEARNING_RATES = 0.003, 0.01, 0.03
LEARNING_RATE = 0.01
CONTENDERS = {"soap": "netlet, SOAP", "muon": "netlet, Muon", "jax-muon": "JAX, Muon"}

type Trainer = Callable[[int], Weights]  # trains from the initial weights for a number of steps


class Result(NamedTuple):
    """The outcome of one training run."""

    error: float
    seconds: float
    step_count: int


class Problem:
    """The data and the initial weights for one function."""

    def __init__(self, name: str, init: str | None, seed: int, beta2: float) -> None:
        self.beta2 = beta2
        X, T = FUNCTIONS[name].sample_rows(TRAIN_ROW_COUNT + TEST_ROW_COUNT, seed)
        self.X, self.X_test = np.split(X, [TRAIN_ROW_COUNT])
        self.T, self.T_test = np.split(T, [TRAIN_ROW_COUNT])
        layers = [Dense(64, "silu", init=init), Dense(64, "silu", init=init), Dense(1, "identity", init=init)]
        self.create_network = partial(Network, layers, X.shape[1], random_state=seed)

    def train_network(self, optimizer_type: type[SOAP | Muon], step_count: int) -> list[Array]:
        optimizer, epoch_count = (
            optimizer_type(LEARNING_RATE, schedule="linear"),
            step_count // STEPS_PER_EPOCH,
        )
        network = self.create_network()
        return network.fit(self.X, self.T, optimizer, batch_size=BATCH_SIZE, epochs=epoch_count).get_weights()

    def create_jax_trainer(self, optimizer_name: str) -> Callable[[float, int], Weights]:
        from benchmarks.libraries.jax_optimizers import create_trainer  # JAX is an optional dependency

        weights = self.create_network().get_weights()
        return create_trainer(optimizer_name, self.beta2, weights, self.X, self.T, BATCH_SIZE)

    def measure_run(self, train: Trainer, min_step_count: float) -> Result:
        """Time `train` for `min_step_count` steps, rounded up to whole epochs, and compute the test error."""
        step_count = math.ceil(min_step_count / STEPS_PER_EPOCH) * STEPS_PER_EPOCH
        wait_until_idle()
        start = time.perf_counter()
        weights = train(step_count)
        seconds = time.perf_counter() - start
        network = self.create_network()
        network.set_weights(weights)
        error = float(np.sqrt(np.mean(np.square(network.predict(self.X_test) - self.T_test))))
        return Result(error, seconds, step_count)

    def measure_adam(self, step_count: int) -> Result:
        """Return the lowest error and the lowest time of JAX with Adam, over `ADAM_LEARNING_RATES`."""
        train = self.create_jax_trainer("adam")
        train(LEARNING_RATE, STEPS_PER_EPOCH)  # compiles
        runs = [self.measure_run(partial(train, rate), step_count) for rate in ADAM_LEARNING_RATES]
        return min(runs)._replace(seconds=min(run.seconds for run in runs))

    def find_shortest_run(self, contender: str, target: Result) -> Result | None:
        """Return a short run that reaches `target.error`, or None if `target.step_count` steps do not."""
        if contender == "jax-muon":
            train = partial(self.create_jax_trainer("muon"), LEARNING_RATE)
        else:
            train = partial(self.train_network, SOAP if contender == "soap" else Muon)
        train(STEPS_PER_EPOCH)  # compiles
        previous = result = self.measure_run(train, target.step_count / 32)
        while result.error > target.error:
            if result.step_count >= target.step_count:
                return None
            growth = max((result.error / target.error) ** 0.8, 1.3)  # the error falls about as 1 / steps
            previous, result = (
                result,
                self.measure_run(train, min(result.step_count * growth, target.step_count)),
            )
        if previous is result:
            return result
        # Try once between the last two runs, slightly after the log-log interpolation of the target.
        fraction = math.log(previous.error / target.error) / math.log(previous.error / result.error)
        step_count = 1.04 * previous.step_count * (result.step_count / previous.step_count) ** fraction
        if (
            step_count < result.step_count
            and (shorter := self.measure_run(train, step_count)).error <= target.error
        ):
            return shorter
        return result


def main(command: Command) -> None:
    options = (
        command.add_only(FUNCTIONS)
        .add_argument("--contenders", nargs="+", choices=CONTENDERS, default=["soap", "jax-muon"])
        .add_argument("--steps", type=int, default=16_000, help="the step count of Adam")
        .add_argument("--beta2", type=float, default=0.95, help="Adam's β₂ in JAX; Optax's default is 0.999")
        .add_argument("--init", help="the `init` of each Dense layer")
        .add_argument("--seed", type=int, default=0)
        .parse_arguments()
    )
    speedups: dict[str, list[float]] = {contender: [] for contender in options.contenders}
    print_header(
        "Time to Adam's test error",
        "Function",
        "RMSE / std",
        "JAX, Adam",
        *(CONTENDERS[name] for name in speedups),
    )
    for name in options.only:
        problem = Problem(name, options.init, options.seed, options.beta2)
        target, cells = problem.measure_adam(options.steps), []
        for contender, column in speedups.items():
            if result := problem.find_shortest_run(contender, target):
                column.append(target.seconds / result.seconds)
                cells.append(f"{column[-1]:.1f}× ({result.step_count:,} steps, {result.seconds:.2f} s)")
            else:
                cells.append("not reached")
        print_row(name, target.error, f"{target.seconds:.2f} s", *cells)
    means = [
        f"{geometric_mean(column):.1f}× ({len(column)} of {len(options.only)} reached)" if column else None
        for column in speedups.values()
    ]
    print_row("Geometric mean", None, None, *means)
