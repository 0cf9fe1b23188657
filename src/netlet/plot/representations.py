"""Plot a model's weights, reconstructions and samples as image grids. `options` are passed to `images`."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from netlet.plot.image_grid import images
from netlet.plot.inputs import get_layer_weights

ImageShape = Sequence[int] | None


def filters(model: Any, shape: ImageShape = None, *, most: int = 64, **options: Any) -> Axes:
    """Plot the weights of the first `most` units or filters of the first layer. Higher values are darker."""
    first_layer_weights = get_layer_weights(model)[0]
    options.setdefault("scale_each", True)
    return images(np.moveaxis(first_layer_weights, -1, 0)[:most], shape, **options)


def reconstructions(
    model: Any, X: ArrayLike, shape: ImageShape = None, *, most: int = 10, **options: Any
) -> Axes:
    """Plot the first `most` rows of `X`, each above its reconstruction by `model.reconstruct`."""
    inputs = np.asarray(X)[:most]
    outputs = np.reshape(model.reconstruct(inputs.reshape(len(inputs), -1)), inputs.shape)
    axes = images(np.concatenate([inputs, outputs]), shape, columns=len(inputs), **options)
    for y, label in ((0.73, "input"), (0.23, "output")):
        axes.text(-0.01, y, label, transform=axes.transAxes, ha="right", va="center")
    return axes


def samples(model: Any, n: int = 10, shape: ImageShape = None, **options: Any) -> Axes:
    """Plot `model.sample(n)`. An RBM or a DBN shows the last Gibbs step's means, which are less noisy."""
    sample_options = {"means": True} if "means" in signature(model.sample).parameters else {}
    return images(model.sample(n, **sample_options), shape, **options)


def backqueries(net: Any, shape: ImageShape = None, **options: Any) -> Axes:
    """Plot `net.backquery` for each output of a dense network: the input associated with that output."""
    output_count = net.output_shape[0]
    options.setdefault("labels", range(output_count))
    return images(net.backquery(np.eye(output_count)), shape, **options)
