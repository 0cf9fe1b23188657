"""Autoencoders: plain, denoising and sparse (docs/guides/autoencoders.md)."""
