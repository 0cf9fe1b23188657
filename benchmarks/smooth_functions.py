"""Smooth test functions from the literature on computer experiments."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, log, pi, sin, sqrt

from netlet.utils.typing import Array


def compute_borehole(
    rw: Array, r: Array, tu: Array, hu: Array, tl: Array, hl: Array, length: Array, kw: Array
) -> Array:
    log_ratio = log(r / rw)
    return 2 * pi * tu * (hu - hl) / (log_ratio * (1 + 2 * length * tu / (log_ratio * rw**2 * kw) + tu / tl))


def compute_friedman(a: Array, b: Array, c: Array, d: Array, e: Array) -> Array:
    return 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def compute_ishigami(a: Array, b: Array, c: Array) -> Array:
    return sin(a) + 7 * sin(b) ** 2 + 0.1 * c**4 * sin(a)


def compute_otl_circuit(rb1: Array, rb2: Array, rf: Array, rc1: Array, rc2: Array, beta: Array) -> Array:
    gain = beta * (rc2 + 9)
    return ((12 * rb2 / (rb1 + rb2) + 0.74) * gain + 11.35 * rf + 0.74 * rf * gain / rc1) / (gain + rf)


def compute_piston(mass: Array, area: Array, v0: Array, k: Array, p0: Array, ta: Array, t0: Array) -> Array:
    force = p0 * area + 19.62 * mass - k * v0 / area
    volume = area / (2 * k) * (sqrt(force**2 + 4 * k * p0 * v0 * ta / t0) - force)
    return 2 * pi * sqrt(mass / (k + area**2 * p0 * v0 * ta / (t0 * volume**2)))


def compute_wing_weight(*inputs: Array) -> Array:
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = inputs
    cosine = cos(np.radians(sweep))
    geometry = area**0.758 * (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    return 0.036 * geometry * fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49 + area * paint


class SmoothFunction(NamedTuple):
    """A function, and the lower and upper bound of each of its inputs."""

    evaluate: Callable[..., Array]
    lower_bounds: list[float]
    upper_bounds: list[float]

    def sample_rows(self, row_count: int, seed: int) -> tuple[Array, Array]:
        """Return uniformly distributed inputs and the function's values, both standardized, in float32."""
        X = np.random.default_rng(seed).uniform(
            self.lower_bounds, self.upper_bounds, (row_count, len(self.lower_bounds))
        )
        T = self.evaluate(*X.T)[:, None]
        X, T = (((array - array.mean(0)) / array.std(0)).astype(np.float32) for array in (X, T))
        return X, T


FUNCTIONS = {
    "ishigami": SmoothFunction(compute_ishigami, [-pi] * 3, [pi] * 3),
    "friedman": SmoothFunction(compute_friedman, [0] * 5, [1] * 5),
    "otl_circuit": SmoothFunction(
        compute_otl_circuit, [50, 25, 0.5, 1.2, 0.25, 50], [150, 70, 3, 2.5, 1.2, 300]
    ),
    "piston": SmoothFunction(
        compute_piston, [30, 0.005, 0.002, 1e3, 9e4, 290, 340], [60, 0.02, 0.01, 5e3, 11e4, 296, 360]
    ),
    "borehole": SmoothFunction(
        compute_borehole,
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 5e4, 115600, 1110, 116, 820, 1680, 12045],
    ),
    "wing_weight": SmoothFunction(
        compute_wing_weight,
        [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025],
        [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08],
    ),
}
