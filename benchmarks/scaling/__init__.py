"""Benchmarks of streamed and distributed training."""
