"""A reference implementation of the image layers, as plain loops in float64.

Each layer function returns its output and a `backward` function, which maps the gradient dY of the output
to the gradients of X and of the parameters.
"""

import naive
import numpy as np

from netlet import AvgPool2D, BatchNorm, Conv2D, Dense, Flatten, MaxPool2D


def _iterate_windows(output_shape, size, stride):
    for i, j in np.ndindex(*output_shape):
        yield (i, j), np.s_[:, i * stride[0] :, j * stride[1] :], np.s_[:, : size[0], : size[1]]


def convolve(layer, X, W, b=0.0):
    """Apply a `Conv2D` without its activation."""
    size, stride = np.array(layer.kernel_size), np.array(layer.stride)
    image_shape = np.array(X.shape[1:3])
    output_shape = (
        -(-image_shape // stride) if layer.padding == "same" else (image_shape - size) // stride + 1
    )
    padding = np.maximum((output_shape - 1) * stride + size - image_shape, 0)
    padded = np.pad(X, [(0, 0), *zip(padding // 2, padding - padding // 2, strict=True), (0, 0)])
    Z = np.empty((len(X), *output_shape, layer.filters))
    for (i, j), corner, window in _iterate_windows(output_shape, size, stride):
        Z[:, i, j] = np.tensordot(padded[corner][window], W, 3) + b

    def backward(dY):
        dX, dW = np.zeros_like(padded), np.zeros_like(W)
        for (i, j), corner, window in _iterate_windows(output_shape, size, stride):
            dX[corner][window] += np.tensordot(dY[:, i, j], W, (1, 3))
            dW += np.tensordot(padded[corner][window], dY[:, i, j], (0, 0))
        unpadded_dX = dX[:, padding[0] // 2 :, padding[1] // 2 :][:, : image_shape[0], : image_shape[1]]
        return unpadded_dX, dW, *[dY.sum((0, 1, 2))] * layer.bias

    return Z, backward


def pool(layer, X):
    output_shape, area = np.array(X.shape[1:3]) // layer.size, np.prod(layer.size)
    Y, pixel_weights = np.empty((len(X), *output_shape, X.shape[3])), np.zeros_like(X)
    for (i, j), corner, window in _iterate_windows(output_shape, layer.size, layer.size):
        values = X[corner][window].reshape(len(X), area, -1)
        is_first_maximum = np.arange(area)[:, None] == values.argmax(axis=1, keepdims=True)
        weights = is_first_maximum if isinstance(layer, MaxPool2D) else np.full(values.shape, 1 / area)
        Y[:, i, j] = (values * weights).sum(axis=1)
        pixel_weights[corner][window] = weights.reshape(len(X), *layer.size, -1)

    def backward(dY):
        dX = pixel_weights.copy()
        for (i, j), corner, window in _iterate_windows(output_shape, layer.size, layer.size):
            dX[corner][window] *= dY[:, i, j, None, None]
        return (dX,)

    return Y, backward


def normalize(layer, X, scale, shift, mean, variance):
    """Apply a `BatchNorm` with the batch statistics, as in training."""
    axes = tuple(range(X.ndim - 1))
    std = np.sqrt(X.var(axes) + layer.epsilon)
    normalized = (X - X.mean(axes)) / std

    def backward(dY):
        dX = scale / std * (dY - dY.mean(axes) - normalized * (dY * normalized).mean(axes))
        return dX, (dY * normalized).sum(axes), dY.sum(axes), 0 * mean, 0 * variance

    return normalized * scale + shift, backward


def apply_dense(layer, X, W, b):
    return X @ W + b, lambda dY: (dY @ W.T, X.T @ dY, dY.sum(axis=0))


def flatten(layer, X):
    return X.reshape(len(X), -1), lambda dY: (dY.reshape(X.shape),)


LAYER_FUNCTIONS = {
    Conv2D: convolve,
    MaxPool2D: pool,
    AvgPool2D: pool,
    BatchNorm: normalize,
    Dense: apply_dense,
    Flatten: flatten,
}


def compute_outputs_and_gradients(net, X, T):
    """Return the output of each layer, and the gradients of the squared loss."""
    arrays, outputs, tape = iter(net.get_weights()), [np.asarray(X, float)], []
    for layer in net.layers:
        layer_arrays = [next(arrays).astype(float) for _ in layer.get_parameters(outputs[-1].shape[1:])]
        Z, backward = LAYER_FUNCTIONS[type(layer)](layer, outputs[-1], *layer_arrays)
        function, derivative = naive.ACTIVATIONS[getattr(layer, "activation", "identity")]
        outputs.append(function(Z))
        tape.append((backward, derivative(Z)))
    grad_output, gradients = (outputs[-1] - T) / len(X), []
    for backward, derivative in reversed(tape):
        grad_output, *layer_arrays = backward(grad_output * derivative)
        gradients = layer_arrays + gradients
    return outputs[1:], gradients


def make_bar_images(row_count, shape=(10, 10), seed=0):
    """Return noisy uint8 images with one bright bar each, and their labels: "across" or "down"."""
    rng = np.random.default_rng(seed)
    X, y = (
        rng.integers(100, size=(row_count, *shape), dtype=np.uint8),
        np.resize(["across", "down"], row_count),
    )
    X[np.arange(0, row_count, 2), rng.integers(shape[0], size=(row_count + 1) // 2)] += 150
    X[np.arange(1, row_count, 2), :, rng.integers(shape[1], size=row_count // 2)] += 150
    return X, y


def make_random_layers(rng, max_filter_count, max_image_size):
    """Return one to three random convolutions with optional pooling, and their input shape."""

    def sample_log_uniform(high):
        return int(np.exp(rng.uniform(0, np.log(high + 1))))

    def sample_window(limits):
        return tuple(int(rng.integers(1, min(n, limit) + 1)) for n, limit in zip(shape, limits, strict=False))

    input_shape = shape = (
        int(rng.integers(1, max_image_size)),
        int(rng.integers(2, max_image_size)),
        sample_log_uniform(max_filter_count // 4),
    )
    layers = []
    for _ in range(rng.integers(1, 4)):
        padding, activation = rng.choice(["valid", "same"]), rng.choice(["relu", "identity", "tanh", "silu"])
        size = sample_window((5, 5)) if padding == "valid" else rng.integers(1, 6, 2)
        stride = rng.integers(1, 4, 2) if rng.random() < 0.3 else 1
        layers.append(
            Conv2D(
                sample_log_uniform(max_filter_count), size, activation, stride, padding, rng.random() < 0.8
            )
        )
        shape = layers[-1].compute_output_shape(shape)
        if (pooling_choice := rng.integers(4)) < 3:
            size = (min(shape[0], 2), min(shape[1], 2)) if pooling_choice == 0 else sample_window((3, 4))
            layers.append((AvgPool2D if pooling_choice == 2 else MaxPool2D)(size))
            shape = layers[-1].compute_output_shape(shape)
    return layers + [Flatten(), Dense(3, "tanh")] * int(rng.integers(2)), input_shape
