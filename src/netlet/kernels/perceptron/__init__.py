"""Kernels of Rosenblatt's perceptron, for dense and sparse rows."""
