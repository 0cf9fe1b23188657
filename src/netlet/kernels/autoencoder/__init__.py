"""Autoencoder kernels: input noise, the sparsity penalty, tied weights and the reconstruction error."""
