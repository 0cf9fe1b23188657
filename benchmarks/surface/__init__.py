"""Benchmarks of every public call, against the fastest reference library."""
