"""Rerun the tests marked `every_width` at each SIMD width that this process does not use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from netlet.kernels.vectors import VECTOR_BITS


@pytest.mark.parametrize("vector_bits", sorted({128, 256, 512} - {VECTOR_BITS}))
def test_kernels_match_references_at_other_vector_widths(vector_bits):
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "every_width", "-p", "no:cacheprovider"],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"NETLET_VECTOR_BITS": str(vector_bits)},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout[-5000:]
