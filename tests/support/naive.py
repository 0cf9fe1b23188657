"""A reference implementation of dense networks and their optimizers in float64 NumPy."""

import numpy as np
from scipy.special import expit, huber, softmax, xlogy


def compute_gelu(z):
    """Return z (1 + tanh(u)) / 2, written with expit(2 u), which is accurate for negative z."""
    return z * expit(2 * np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))


def compute_gelu_derivative(z):
    tanh = np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))
    return (1 + tanh + z * (1 - tanh**2) * np.sqrt(2 / np.pi) * (1 + 3 * 0.044715 * z**2)) / 2


# name: (f(z), f'(z))
ACTIVATIONS = {
    "identity": (lambda z: z, np.ones_like),
    "relu": (lambda z: np.maximum(z, 0), lambda z: (z > 0) * 1.0),
    "sigmoid": (expit, lambda z: expit(z) * expit(-z)),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "silu": (lambda z: z * expit(z), lambda z: expit(z) * (1 + z * expit(-z))),
    "softplus": (lambda z: np.logaddexp(z, 0), expit),
    "exp": (np.exp, np.exp),
    "gelu": (compute_gelu, compute_gelu_derivative),
    "elu": (lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0))), lambda z: np.exp(np.minimum(z, 0))),
    "leaky_relu": (lambda z: np.maximum(z, 0.01 * z), lambda z: np.where(z > 0, 1, 0.01)),
    "softmax": (lambda z: softmax(z, axis=1), None),
}

# name: (L(y, t), its derivative) at the default parameter. The derivative is with respect to y, or for
# FUSED_LOSSES with respect to the pre-activation. The cross-entropy of a sigmoid has a second term.
LOSSES = {
    "squared_error": (lambda y, t: 0.5 * (y - t) ** 2, np.subtract),
    "absolute_error": (lambda y, t: abs(y - t), lambda y, t: np.sign(y - t)),
    "huber": (lambda y, t: huber(1.0, y - t), lambda y, t: np.clip(y - t, -1, 1)),
    "quantile": (lambda y, t: 0.5 * abs(y - t), lambda y, t: 0.5 * np.sign(y - t)),
    "cross_entropy": (lambda y, t: -xlogy(t, y), np.subtract),
    "poisson": (lambda y, t: xlogy(t, t / y) - t + y, np.subtract),
    "tweedie": (lambda y, t: 2 * (y**0.5 + t / y**0.5 - 2 * t**0.5), lambda y, t: (y - t) / y**0.5),
}
FUSED_LOSSES = "cross_entropy", "poisson", "tweedie"


def group_by_layer(layers, weights):
    """Return (W, b) for each dense layer; b is None without a bias."""
    arrays = iter(weights)
    return [(next(arrays), next(arrays) if layer.bias else None) for layer in layers]


def forward(layers, weights, X):
    """Return the pre-activations of the layers, and a list of X followed by their outputs."""
    preactivations, outputs = [], [np.asarray(X, float)]
    for layer, (W, b) in zip(layers, group_by_layer(layers, weights), strict=True):
        preactivations.append(outputs[-1] @ W + (0 if b is None else b))
        outputs.append(ACTIVATIONS[layer.activation][0](preactivations[-1]))
    return preactivations, outputs


def compute_row_losses(loss, activation, Y, T):
    """Return the loss of each row of the outputs Y."""
    terms = LOSSES[loss][0](Y, T)
    if (loss, activation) == ("cross_entropy", "sigmoid"):
        terms -= xlogy(1 - T, 1 - Y)
    return terms.sum(axis=1)


def compute_gradients(layers, weights, X, T, loss="squared_error", split=False, sample_weight=1.0):
    """Return the gradients of the mean loss, in the order of `weights`. `split` selects backprop="split"."""
    preactivations, outputs = forward(layers, weights, X)
    grad_output = LOSSES[loss][1](outputs[-1], T) / len(X) * np.reshape(sample_weight, (-1, 1))
    result = []
    for layer_index, (W, b) in reversed(list(enumerate(group_by_layer(layers, weights)))):
        y, activation = outputs[layer_index + 1], layers[layer_index].activation
        if layer_index == len(layers) - 1 and loss in FUSED_LOSSES:
            grad_preactivation = grad_output
        elif activation == "softmax":
            grad_preactivation = y * (grad_output - (y * grad_output).sum(axis=1, keepdims=True))
        else:
            grad_preactivation = grad_output * ACTIVATIONS[activation][1](preactivations[layer_index])
        result = [
            outputs[layer_index].T @ grad_preactivation,
            *([] if b is None else [grad_preactivation.sum(axis=0)]),
            *result,
        ]
        grad_output = (grad_output if split else grad_preactivation) @ W.T
    return result


def train(layers, weights, X, T, optimizer, batch_size, epochs, rates=None, **settings):
    """Return the weights after unshuffled SGD or Adam, by the equations in the optimizers' docstrings."""
    weights = [np.array(w, float) for w in weights]
    first_moments, second_moments = ([np.zeros_like(w) for w in weights] for _ in range(2))
    batch_starts = list(range(0, len(X), batch_size)) * epochs
    for step, start in enumerate(batch_starts, 1):
        rows = slice(start, start + batch_size)
        rate = rates[step - 1] if rates else optimizer.learning_rate
        grads = compute_gradients(layers, weights, X[rows], T[rows], **settings)
        norm = np.sqrt(sum((g**2).sum() for g in grads))
        for w, g, m, v in zip(weights, grads, first_moments, second_moments, strict=True):
            g = g * min(1, optimizer.clip / norm) if optimizer.clip else g
            w *= 1 - rate * optimizer.weight_decay * (w.ndim == 2)
            if hasattr(optimizer, "beta1"):
                beta1, beta2 = optimizer.beta1, optimizer.beta2
                m[:], v[:] = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
                w -= rate * m / (1 - beta1**step) / (np.sqrt(v / (1 - beta2**step)) + optimizer.epsilon)
            else:
                m[:] = optimizer.momentum * m - rate * g
                w += optimizer.momentum * m - rate * g if optimizer.nesterov else m
    return weights


def compute_finite_differences(net, X, T, step=1e-6, **settings):
    """Return the central differences of `net.evaluate` for every weight of a float64 network."""
    weights, result = net.get_weights(), []
    for w in weights:
        result.append(np.empty_like(w))
        for index in np.ndindex(w.shape):
            original, losses = w[index], []
            for w[index] in (original + step, original - step):
                net.set_weights(weights)
                losses.append(net.evaluate(X, T, **settings))
            w[index], result[-1][index] = original, (losses[0] - losses[1]) / (2 * step)
    net.set_weights(weights)
    return result


def assert_all_close(actual, expected, tolerance):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_array, expected_array, rtol=tolerance, atol=tolerance)


def assert_bitwise_equal(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)
