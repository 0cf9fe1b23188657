"""Fit a 1-5-1 network to a stream of noisy samples of a sine, and animate the fit during training."""

import argparse

import numpy as np

import netlet
from netlet import LBFGS, SGD, Dense, Network


def sample_sine(rng, row_count):
    """Return uniform inputs in [-3, 3] and their sines plus Gaussian noise, both of shape (row_count, 1)."""
    X = rng.uniform(-3, 3, (row_count, 1))
    return X, np.sin(X) + rng.normal(0, 0.1, X.shape)


def build_network(seed):
    """Return an untrained network with five sigmoid hidden units and a linear output."""
    layers = [Dense(5, "sigmoid", init="normal"), Dense(1, "identity", init="normal")]
    return Network(layers, input_shape=1, random_state=seed)


def train_with_sgd(net, rng, round_count=500, callback=None):
    """Train by online SGD on 100 new samples per round, as published. Each `fit` resumes from the last."""
    for _ in range(round_count):
        net.fit(*sample_sine(rng, 100), optimizer=SGD(0.1), batch_size=1, epochs=1, callback=callback)
    return net


def train_with_lbfgs(net, rng):
    """Train by full-batch L-BFGS on 5,000 samples."""
    return net.fit(*sample_sine(rng, 5000), optimizer=LBFGS())


def compute_rmse(net):
    """Return the RMSE against the noise-free sine on [-3, 3]."""
    X = np.linspace(-3, 3, 601)[:, None]
    return np.sqrt(np.mean((net.predict(X) - np.sin(X)) ** 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    rng = np.random.default_rng(options.seed)
    live_curve = netlet.plot.LiveCurve(*sample_sine(rng, 200), truth=np.sin)
    sgd_net = train_with_sgd(build_network(options.seed), rng, options.rounds, live_curve)
    print(f"RMSE by online SGD: {compute_rmse(sgd_net):.4f}")
    lbfgs_net = train_with_lbfgs(build_network(options.seed), rng)
    print(f"RMSE by L-BFGS: {compute_rmse(lbfgs_net):.4f}")
    live_curve.save("sine.gif")
    print("Wrote sine.gif")
