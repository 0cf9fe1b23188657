"""Kernels of the energy-based models: sparse products, Gibbs sampling, tempering and contrastive learning."""
