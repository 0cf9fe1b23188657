"""The experiments of docs/benchmarks/autoencoders.md and docs/benchmarks/deep-networks.md."""
