"""Numba kernels, which read and write the caller's buffers. See docs/development/architecture.md."""
