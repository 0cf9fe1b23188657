"""Exponentials and logarithms of SIMD vectors, accurate to a few ULP. A NaN input gives a NaN output."""

import math
from collections.abc import Sequence

import numpy as np

from netlet.kernels.tracing import formula
from netlet.kernels.vectors import Vector, clamp_max, clamp_min, fma, reinterpret, splat

# ln 2 as a sum of two terms. The first has few significant bits, so n * _LN2_HIGH is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469058e-4


def _get_float_format(x: Vector) -> tuple[int, int]:
    """Return the number of mantissa bits and the exponent bias of the element type of x."""
    float_info = np.finfo(f"float{x.element_bits}")
    return float_info.nmant, float_info.maxexp - 1


def _evaluate_polynomial(x: Vector, coefficients: Sequence[Vector]) -> Vector:
    """Return Σ coefficients[k] xᵏ by Estrin's scheme, which has a short dependency chain."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = [coefficients[k : k + 2] for k in range(0, len(coefficients), 2)]
    x_squared = x * x
    linear_terms = [fma(x, pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
    return _evaluate_polynomial(x_squared, linear_terms)


def _reduce_exp_argument(x: Vector) -> tuple[Vector, Vector, list[float]]:
    """Return 2ⁿ, r and the Taylor coefficients of eʳ, where eˣ = 2ⁿ eʳ and |r| <= ln 2 / 2.

    2ⁿ saturates at 0 and at infinity.
    """
    mantissa_bits, bias = _get_float_format(x)
    x = clamp_max(clamp_min(x, -bias * math.log(2)), (bias + 1) * math.log(2))
    # Adding this constant rounds to an integer, and leaves n + bias in the low bits of the mantissa.
    rounding_constant = 1.5 * 2.0**mantissa_bits + bias
    rounded = fma(x, 1 / math.log(2), rounding_constant)
    n = rounded - rounding_constant
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    coefficients = [1 / math.factorial(k) for k in range(7 if x.element_bits == 32 else 14)]
    return reinterpret(reinterpret(rounded) << mantissa_bits), r, coefficients


@formula
def exp(x: Vector) -> Vector:
    """Return eˣ."""
    power_of_two, r, coefficients = _reduce_exp_argument(x)
    return power_of_two * _evaluate_polynomial(r, coefficients)


@formula
def one_plus_exp(x: Vector) -> Vector:
    """Return 1 + eˣ."""
    power_of_two, r, coefficients = _reduce_exp_argument(x)
    return fma(power_of_two, _evaluate_polynomial(r, coefficients), 1.0)


@formula
def expm1(x: Vector) -> Vector:
    """Return eˣ - 1, which is accurate near zero. eˣ must not overflow."""
    power_of_two, r, coefficients = _reduce_exp_argument(x)
    return fma(power_of_two * r, _evaluate_polynomial(r, coefficients[1:]), power_of_two - 1.0)


@formula
def log(x: Vector) -> Vector:
    """Return ln x = n ln 2 + 2 artanh((m - 1) / (m + 1)) for x > 0, where x = 2ⁿ m and √½ <= m < √2."""
    mantissa_bits, bias = _get_float_format(x)
    sqrt_half_bits, one_bits = (reinterpret(splat(number, x)) for number in (math.sqrt(0.5), 1.0))
    n = ((reinterpret(x) + (one_bits - sqrt_half_bits)) >> mantissa_bits) - bias
    m = reinterpret(reinterpret(x) - (n << mantissa_bits))
    s = (m - 1.0) / (m + 1.0)
    term_count = 5 if x.element_bits == 32 else 11
    series = _evaluate_polynomial(s * s, [2 / (2 * k + 1) for k in range(term_count)])
    return fma(n, splat(math.log(2), x), fma(s, series, x - x))  # x - x propagates a NaN


def log1p(x: Vector) -> Vector:
    """Return ln(1 + x) = 2 artanh(x / (2 + x)), for 0 <= x <= 1."""
    s = x / (x + 2.0)
    term_count = 7 if x.element_bits == 32 else 16
    return s * _evaluate_polynomial(s * s, [2 / (2 * k + 1) for k in range(term_count)])


@formula
def softplus(x: Vector) -> Vector:
    """Return ln(1 + eˣ) = max(x, 0) + ln(1 + exp(-|x|)), which does not overflow."""
    return clamp_min(x, 0.0) + log1p(exp(clamp_max(x, -x)))
