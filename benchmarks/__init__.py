"""Benchmarks of netlet against reference libraries, with the same cores, data and arithmetic."""
