"""Kernels of `MLPClassifier` and `MLPRegressor`: input scaling, sparse inputs and loss accumulators."""
