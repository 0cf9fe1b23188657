"""Kernels of the table models: feature embeddings and histograms."""
