"""The experiments of docs/benchmarks/textbook-networks.md. They train through the functions in examples/."""
