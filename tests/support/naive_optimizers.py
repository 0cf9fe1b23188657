"""Naive float64 implementations of the matrix optimizers. An object updates one block or vector."""

import numpy as np


class NaiveAdam:
    def __init__(self, optimizer, shape):
        self.optimizer, self.step = optimizer, 0
        self.m, self.v = np.zeros(shape), np.zeros(shape)

    def compute_direction(self, gradient):
        beta1, beta2 = self.optimizer.beta1, self.optimizer.beta2
        self.step += 1
        self.m = beta1 * self.m + (1 - beta1) * gradient
        self.v = beta2 * self.v + (1 - beta2) * gradient**2
        root = np.sqrt(self.v / (1 - beta2**self.step))
        return self.m / (1 - beta1**self.step) / (root + self.optimizer.epsilon)


class NaiveSOAP(NaiveAdam):
    def __init__(self, optimizer, shape):
        super().__init__(optimizer, shape)
        self.statistics = [np.zeros((size, size)) for size in shape]
        self.bases = [np.eye(size) for size in shape]

    def compute_direction(self, gradient):
        products = gradient @ gradient.T, gradient.T @ gradient
        decay = self.optimizer.statistics_decay
        self.statistics = [decay * old + new for old, new in zip(self.statistics, products, strict=True)]
        left, right = self.bases
        direction = left @ super().compute_direction(left.T @ gradient @ right) @ right.T
        if self.step in (2, 5, 10) or self.step % self.optimizer.refresh_period == 0:
            for axis, statistics in enumerate(self.statistics):
                basis = self.bases[axis]
                product = statistics @ basis / (statistics.trace() + 1e-30) + 1e-9 * basis
                order = np.argsort(-(basis * product).sum(axis=0), kind="stable")
                self.bases[axis] = np.linalg.qr(product[:, order]).Q
                self.v = self.v.take(order, axis)
            self.m = self.bases[0].T @ (left @ self.m @ right.T) @ self.bases[1]
        return direction


class NaiveMuon:
    def __init__(self, optimizer, shape):
        self.optimizer, self.velocity = optimizer, np.zeros(shape)

    def compute_direction(self, gradient):
        self.velocity = self.optimizer.momentum * self.velocity + gradient
        x = gradient + self.optimizer.momentum * self.velocity
        x = x / (np.linalg.norm(x) + self.optimizer.epsilon)
        for _ in range(5):
            gram = x @ x.T
            x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
        return 0.2 * np.sqrt(max(x.shape)) * x


class NaiveMatrixOptimizer:
    """Applies `block_class` to each 128 by 128 block of the matrices, and Adam to the vectors."""

    def __init__(self, block_class, optimizer):
        self.block_class, self.optimizer, self.states = block_class, optimizer, {}

    def update_weights(self, weights, gradients, learning_rate):
        norm = np.sqrt(sum(np.square(gradient).sum() for gradient in gradients))
        clip_factor = min(1, self.optimizer.clip / norm) if self.optimizer.clip else 1
        for index, arrays in enumerate(zip(weights, gradients, strict=True)):
            is_matrix = arrays[0].ndim > 1
            w, g = (array.reshape(-1, array.shape[-1]) for array in arrays)
            for i in range(0, w.shape[0], 128):
                for j in range(0, w.shape[1], 128):
                    block = np.s_[i : i + 128, j : j + 128]
                    state = (self.block_class if is_matrix else NaiveAdam)(self.optimizer, w[block].shape)
                    state = self.states.setdefault((index, i, j), state)
                    w[block] *= 1 - learning_rate * self.optimizer.weight_decay * is_matrix
                    w[block] -= learning_rate * state.compute_direction(clip_factor * g[block])
