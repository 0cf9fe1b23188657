"""The deep belief network (Hinton, Osindero and Teh, 2006): a stack of RBMs, each modeling the one below.

Only the top RBM is undirected. Sampling starts there, and each lower RBM samples its visible layer in turn.
"""

from collections.abc import Sequence

import numpy as np

from netlet.models.energy.program import DataMatrix, propagate_layers
from netlet.models.energy.rbm import RBMModel
from netlet.utils.typing import Array


def encode_rows(rbms: Sequence[RBMModel], X: DataMatrix) -> Array:
    """Return the top layer's activation probabilities. Each layer passes on probabilities, not samples."""
    return propagate_layers(X, *((rbm.weights, rbm.hidden_bias) for rbm in rbms), n_jobs=rbms[0].n_jobs)


def decode_rows(rbms: Sequence[RBMModel], H: Array) -> Array:
    """Return the visible means for the top layer's values `H`. Each layer passes on means, not samples."""
    for rbm in reversed(rbms):
        H = rbm.compute_visible_means(H)
    return H


def sample_rows(
    rbms: Sequence[RBMModel], sample_count: int, method: str, step_count: int, returns_means: bool, seed: int
) -> Array:
    """Return samples of the visible layer, or with `returns_means` its means given the layer above."""
    top_seed, *layer_seeds = np.random.default_rng(seed).integers(2**63, size=len(rbms) + 1).tolist()
    states = rbms[-1].sample_hidden(sample_count, method, step_count, top_seed)
    for rbm, layer_seed in zip(reversed(rbms), layer_seeds, strict=True):
        if returns_means and rbm is rbms[0]:
            states = rbm.compute_visible_means(states)
        else:
            states = rbm.sample_visible(states, layer_seed)
    return states.astype(float)
