"""The default architecture, optimizer, batch size and epoch count, from the images' shape and number."""

import math

import numpy as np

from netlet.models.conv.config import ConvConfig
from netlet.network.layers.base import Layer
from netlet.network.layers.convolution import Conv2D
from netlet.network.layers.dense import Dense
from netlet.network.layers.dropout import Dropout
from netlet.network.layers.images import ImageInput
from netlet.network.layers.normalization import BatchNorm
from netlet.network.layers.pooling import Flatten, MaxPool2D
from netlet.network.optimizers import Adam
from netlet.network.state import Shape
from netlet.utils.typing import Array

MAX_FINAL_MAP_SIZE = 4  # blocks are added until the feature map's height and width are at most this
LARGE_IMAGE_SIZE = 64  # above this height and width, the first convolution has a stride of 2
MIN_BLOCK_COUNT = 2
MAX_FILTER_DOUBLING_COUNT = 3
MIN_EPOCH_COUNT, MAX_EPOCH_COUNT = 6, 100
MIN_STEP_COUNT = 1000
MAX_BATCH_SIZE = 64
MIN_BATCH_COUNT = 4
_MAX_SAMPLE_SIZE = 2**19  # values from which the channel statistics are estimated


def create_layers(images: Array, class_count: int, config: ConvConfig) -> list[Layer]:
    """Return blocks of convolution, max pooling, batch normalization and ReLU, with doubling filter counts.

    Pooling before normalization cuts the latter's cost to a quarter, and makes the convolution's gradient
    sparse. An image with a height or width of 1 is a one-dimensional signal, and gets longer windows.
    """
    shape: Shape = images.shape[1:]
    base_filter_count = (16 if shape[2] == 1 else 32) if config.filters is None else int(config.filters)
    layers: list[Layer] = [ImageInput(*_estimate_channel_moments(images), config.shift, config.flip)]
    block_index, is_signal = 0, min(shape[:2]) == 1
    while block_index < MIN_BLOCK_COUNT or max(shape[:2]) > MAX_FINAL_MAP_SIZE:
        stride = 2 if block_index == 0 and min(shape[:2]) > LARGE_IMAGE_SIZE else 1
        max_kernel_size = 7 if is_signal else 2 * stride + 1
        kernel_height, kernel_width = (min(max_kernel_size, 2 * size - 1) for size in shape[:2])
        filter_count = base_filter_count << min(block_index, MAX_FILTER_DOUBLING_COUNT)
        convolution = Conv2D(
            filter_count, (kernel_height, kernel_width), "identity", stride, "same", bias=False
        )
        layers.append(convolution)
        shape = convolution.compute_output_shape(shape)
        pool_height, pool_width = (_select_pool_size(size, is_signal) for size in shape[:2])
        pooling = MaxPool2D((pool_height, pool_width))
        if pool_height * pool_width > 1:
            layers.append(pooling)
        layers.append(BatchNorm("relu", momentum=0.05))
        shape = pooling.compute_output_shape(shape)
        block_index += 1
    return [*layers, Flatten(), Dropout(config.dropout), Dense(class_count, "softmax")]


def _select_pool_size(input_size: int, is_signal: bool) -> int:
    if is_signal and input_size > LARGE_IMAGE_SIZE:
        return 4
    return 2 if input_size > MAX_FINAL_MAP_SIZE else 1


def _estimate_channel_moments(images: Array) -> tuple[list[float], list[float]]:
    """Return each channel's mean and standard deviation (1 if constant), from evenly spaced images."""
    image_count = max(_MAX_SAMPLE_SIZE // images[0].size, 16)
    sample = images[:: math.ceil(len(images) / image_count)].reshape(-1, images.shape[-1])
    mean, std = sample.mean(axis=0, dtype=float), sample.std(axis=0, dtype=float)
    return mean.tolist(), np.where(std > np.maximum(1e-6 * np.abs(mean), 1e-30), std, 1.0).tolist()


def create_optimizer(config: ConvConfig) -> Adam:
    return Adam(config.learning_rate, beta2=0.99, schedule="linear", warmup=0.1, weight_decay=0.1)


def select_batch_size(row_count: int, config: ConvConfig) -> int:
    """Return `config.batch_size`, or a size that avoids a small last batch, whose statistics are noisy."""
    if config.batch_size is not None:
        return int(config.batch_size)
    max_size = min(MAX_BATCH_SIZE, max(row_count // MIN_BATCH_COUNT, 16), row_count)
    return next((size for size in range(max_size, 1, -1) if -row_count % size <= size // 4), max_size)


def select_epoch_count(steps_per_epoch: int, config: ConvConfig) -> int:
    """Return `config.epochs`, or enough epochs for about `MIN_STEP_COUNT` steps, within fixed bounds."""
    if config.epochs is not None:
        return int(config.epochs)
    return min(max(MIN_EPOCH_COUNT, MIN_STEP_COUNT // steps_per_epoch), MAX_EPOCH_COUNT)
