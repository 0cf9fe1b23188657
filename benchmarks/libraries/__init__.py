"""One adapter module per library. Its `make_variants(task)` lists implementations; the fastest is timed."""

from collections.abc import Callable
from importlib import import_module

from benchmarks.workloads import Task, Weights

Fit = Callable[[int], Weights]
"""A function that trains from the initial weights for a number of shuffled epochs and returns the weights."""

DISPLAY_NAMES = {
    "netlet": "netlet",
    "jax": "JAX",
    "torch": "PyTorch",
    "sklearn": "scikit-learn",
    "fann": "FANN",
}


def make_variants(library: str, task: Task) -> list[Fit]:
    """Return the training implementations of `library` for `task`, or [] if it does not support the task."""
    return import_module(f"{__name__}.{library}_adapter").make_variants(task)
