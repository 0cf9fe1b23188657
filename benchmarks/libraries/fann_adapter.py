"""Single-threaded online learning in FANN, through ctypes. It requires Debian's `libfann-dev`."""

import ctypes
import re
import weakref
from ctypes import POINTER, c_float, c_uint, c_void_p
from ctypes.util import find_library
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.libraries import Fit
from benchmarks.workloads import Task, Weights, split_into_layers

SIGMOID, INCREMENTAL, LINEAR_ERROR = 3, 0, 0  # from the enumerations in fann_data.h
CONNECTION_DTYPE = np.dtype([("source", np.uint32), ("sink", np.uint32), ("weight", np.float32)])


class _TrainData(ctypes.Structure):
    """`struct fann_train_data`. The rows of `inputs` are contiguous, as are those of `targets`."""

    _fields_ = (
        ("error", c_uint),
        ("log", c_void_p),
        ("message", c_void_p),
        ("shape", c_uint * 3),
        ("inputs", POINTER(c_void_p)),
        ("targets", POINTER(c_void_p)),
    )


def make_variants(task: Task) -> list[Fit]:
    path = find_library("floatfann")
    return [_make_trainer(ctypes.CDLL(path), task)] if path and task.workload.is_online else []


def _make_trainer(fann: ctypes.CDLL, task: Task) -> Fit:
    sizes, T = task.workload.sizes, task.T
    fann.fann_create_train.restype = POINTER(_TrainData)
    for constructor in (fann.fann_create_standard_array, fann.fann_create_from_file, fann.fann_copy):
        constructor.restype = POINTER(c_void_p)
    data = fann.fann_create_train(len(T), sizes[0], sizes[-1])
    ctypes.memmove(data.contents.inputs[0], task.X.ctypes, task.X.nbytes)
    ctypes.memmove(data.contents.targets[0], T.ctypes, T.nbytes)
    initial_network = _create_network(fann, task)

    def fit(epochs: int) -> Weights:
        net = fann.fann_copy(initial_network)
        fann.fann_set_training_algorithm(net, INCREMENTAL)  # fann_copy does not copy this setting
        for _ in range(epochs):
            fann.fann_shuffle_train_data(data)
            fann.fann_train_epoch(net, data)
        connections = np.empty(fann.fann_get_total_connections(net), CONNECTION_DTYPE)
        fann.fann_get_connection_array(net, connections.ctypes)
        fann.fann_destroy(net)
        weights, remaining = [], connections["weight"]
        for inputs, units in pairwise(sizes):  # unit by unit, with the bias as the last input
            layer, remaining = np.split(remaining, [units * (inputs + 1)])
            weights += [layer.reshape(units, -1)[:, :-1].T, layer[inputs :: inputs + 1]]
        return weights

    weakref.finalize(fit, fann.fann_destroy_train, data)
    weakref.finalize(fit, fann.fann_destroy, initial_network)
    return fit


def _create_network(fann: ctypes.CDLL, task: Task) -> object:
    """Create the task's network. Weights are loaded from a file, since FANN's setter takes quadratic time."""
    sizes = task.workload.sizes
    net = fann.fann_create_standard_array(len(sizes), (c_uint * len(sizes))(*sizes))
    fann.fann_set_activation_function_hidden(net, SIGMOID)  # the default steepness gives the logistic
    fann.fann_set_activation_function_output(net, SIGMOID)
    fann.fann_set_train_error_function(net, LINEAR_ERROR)
    fann.fann_set_learning_rate(net, c_float(task.workload.learning_rate))
    weights = iter(np.concatenate([np.vstack(layer).T.ravel() for layer in split_into_layers(task.weights)]))
    with TemporaryDirectory() as directory:
        path = Path(directory, "start.net")
        fann.fann_save(net, bytes(path))
        fann.fann_destroy(net)
        head, pairs = path.read_text().rsplit("=", 1)  # the last line is "...=(source, weight) ..."
        path.write_text(f"{head}=" + re.sub(r", [^)]+", lambda _: f", {next(weights):.9e}", pairs))
        return fann.fann_create_from_file(bytes(path))
