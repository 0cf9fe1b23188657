"""The zero-skipping matrix multiplication, compared with NumPy."""

import numpy as np
import pytest
from scipy import sparse

from netlet.kernels.energy import sparse_gemm
from netlet.models.energy.program import EnergyProgram, propagate_layers


def make_operands(seed, dtype):
    """Return X (m, k), W (k, n) and b (n,), with random sizes and a random density of X."""
    rng = np.random.default_rng(seed)
    m, k, n = rng.choice([1, 2, 15, 16, 17, 63, 64, 65, 81, 130, 257, 300, 530], 3)
    X = rng.normal(size=(m, k)) * (rng.random((m, k)) < rng.choice([0, 0.03, 0.3, 1]))
    return (x.astype(dtype) for x in (X, rng.normal(size=(k, n)), rng.normal(size=n)))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-12)])
def test_affine_matches_numpy_for_any_shape_and_density(dtype, tolerance):
    for seed in range(60):
        X, W, b = make_operands(seed, dtype)
        Y = propagate_layers(X, (W, b), n_jobs=1, applies_sigmoid=False)
        np.testing.assert_allclose(Y, X @ W + b, atol=tolerance)
        np.testing.assert_array_equal(
            propagate_layers(sparse.csr_array(X), (W, b), n_jobs=1, applies_sigmoid=False), Y
        )


@pytest.mark.every_width
def test_transposed_affine_matches_numpy():
    for seed in range(60):
        X, W, b = make_operands(seed, "float32")
        program = EnergyProgram.for_rows(len(X), X.dtype, 1, 1)
        x, y = program.append_gather(X), program.allocate_buffer(len(b))
        scratch = program.reserve_scratch(sparse_gemm.MASK_BITS * sparse_gemm.TILE_WIDTH)
        program.append_call(
            sparse_gemm.apply_transposed_affine,
            x,
            program.copy_to_buffer(W.T),
            program.copy_to_buffer(b),
            y,
            scratch,
        )
        np.testing.assert_allclose(program.collect_outputs(y, len(X)), X @ W + b, atol=2e-4)


@pytest.mark.parametrize("unit_count", [5, 40, 200])
@pytest.mark.every_width
def test_sparse_and_dense_algorithms_give_bitwise_identical_results(unit_count):
    rng = np.random.default_rng(0)
    X, W, b = (rng.standard_normal(shape, np.float32) for shape in [(20, 700), (700, unit_count), unit_count])
    X[0] *= rng.random(700) < 0.05  # alone, this row takes the sparse algorithm
    np.testing.assert_array_equal(
        propagate_layers(X[:1], (W, b), n_jobs=1), propagate_layers(X, (W, b), n_jobs=1)[:1]
    )
