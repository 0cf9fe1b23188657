"""Benchmarks of the energy models: published results and speed."""
