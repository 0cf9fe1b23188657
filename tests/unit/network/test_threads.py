"""Multithreaded training and prediction: determinism, thread safety and the default thread count."""

import itertools
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from netlet import LBFGS, SGD, Adam, BatchNorm, Dense, Dropout, Network
from netlet.network import executor
from netlet.utils import parallel

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(1300, 259)).astype(np.float32), RNG.integers(7, size=1300)
WIDE_LAYERS = [Dense(333, "relu"), Dense(170, "tanh", bias=False), Dense(7, "softmax")]
SPLIT_K_LAYERS = [Dense(37, "tanh"), Dense(7, "softmax")]
SINGLE_UNIT_LAYERS = [
    Dense(150, "relu"),
    Dense(70, "tanh", bias=False),
    Dense(1, "sigmoid"),
    Dense(7, "softmax"),
]
MIXED_LAYERS = [Dropout(0.1), Dense(200, "identity"), BatchNorm("silu"), Dropout(0.2), Dense(7, "softmax")]


@pytest.fixture
def force_thread_count(monkeypatch):
    """Use `n_jobs` threads even for a small workload."""
    monkeypatch.setattr(executor, "resolve_thread_count", lambda n_jobs, max_useful_count: n_jobs or 1)


def train_and_evaluate(layers, n_jobs, **settings):
    """Train a network, and return its weights, gradients, predictions and losses."""
    net = Network(layers, 259, "cross_entropy", random_state=0, n_jobs=n_jobs)
    net.fit(X, LABELS, **{"epochs": 2} | settings)
    losses = np.array([*net.history.loss, net.evaluate(X, LABELS)])
    return [*net.get_weights(), *net.gradients(X, LABELS), net.predict(X), losses]


@pytest.mark.every_width
@pytest.mark.parametrize(
    ("layers", "settings"),
    [
        (WIDE_LAYERS, {"batch_size": 19}),
        (WIDE_LAYERS, {"batch_size": 433, "optimizer": SGD(0.01, 0.9), "sample_weight": LABELS}),
        (WIDE_LAYERS, {"batch_size": None, "optimizer": Adam(clip=0.1)}),
        (WIDE_LAYERS, {"batch_size": 1, "optimizer": SGD(0.01), "epochs": 1}),
        (WIDE_LAYERS, {"optimizer": LBFGS()}),
        (SPLIT_K_LAYERS, {"batch_size": 3}),
        (SPLIT_K_LAYERS, {"batch_size": 1100}),
        (SINGLE_UNIT_LAYERS, {"batch_size": 433}),  # the last batch is one row
        (SINGLE_UNIT_LAYERS, {"batch_size": 1100}),
        (MIXED_LAYERS, {"batch_size": 50}),
        (MIXED_LAYERS, {"batch_size": 433, "optimizer": Adam(clip=0.1)}),
    ],
)
def test_results_are_bitwise_identical_for_any_thread_count(layers, settings, force_thread_count):
    single_thread_results = train_and_evaluate(layers, 1, **settings)
    for n_jobs in (2, 5):
        naive.assert_bitwise_equal(train_and_evaluate(layers, n_jobs, **settings), single_thread_results)


def test_predict_is_thread_safe():
    net = Network(WIDE_LAYERS, 259, random_state=0)
    expected, sizes = net.predict(X), [1, 2, 50, 1300] * 40
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda size: net.predict(X[-size:]), sizes)
    naive.assert_bitwise_equal(results, [expected[-size:] for size in sizes])


def test_gradients_is_thread_safe():
    net, sizes = Network(WIDE_LAYERS, 259, "cross_entropy", random_state=0, n_jobs=1), range(200, 1300, 50)

    def compute_first_gradient(size):
        return net.gradients(X[:size], LABELS[:size])[0]

    with ThreadPoolExecutor(4) as pool:
        naive.assert_bitwise_equal(
            list(pool.map(compute_first_gradient, sizes)), map(compute_first_gradient, sizes)
        )


def test_lbfgs_is_independent_of_blas_thread_limit_and_restores_it():
    def train_weights(blas_threads):
        net = Network(WIDE_LAYERS, 259, "cross_entropy", dtype="float64", random_state=0)
        with threadpool_limits(blas_threads, "blas"):
            initial_limits = threadpool_info()
            net.fit(X[:50], LABELS[:50], optimizer=LBFGS(), epochs=4)
            assert threadpool_info() == initial_limits
        return net.get_weights()

    pytest.importorskip("scipy.optimize")  # imported first, so that the limits apply to its BLAS
    naive.assert_bitwise_equal(train_weights(1), train_weights(2))


def test_fit_works_after_main_thread_exits():
    code = """
import threading
import numpy as np
from netlet import Dense, Network

def train():
    threading.main_thread().join()
    X = np.ones((2000, 200), np.float32)
    print(*(Network([Dense(200, "tanh")], 200).fit(X, X, batch_size=500, n_jobs=n).steps for n in (None, 2)))

threading.Thread(target=train).start()
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.stdout.split() == ["4", "4"], process.stderr


def test_interrupt_during_submit_cancels_queued_tasks(monkeypatch):
    submitted_calls, executed_calls = [], []

    def submit(*call):
        submitted_calls.append(call)
        raise KeyboardInterrupt

    monkeypatch.setattr(parallel._get_pool(), "submit", submit)
    with pytest.raises(KeyboardInterrupt):
        parallel.run_parallel([lambda: executed_calls.append(1)] * 2)
    ((function, *arguments),) = submitted_calls
    function(*arguments)
    assert not executed_calls


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="requires os.sched_setaffinity")
def test_default_thread_count_respects_cpu_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert parallel.resolve_thread_count(None) == 1
    finally:
        os.sched_setaffinity(0, cores)


def test_default_thread_count_respects_cpu_quota_and_omp_num_threads(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    monkeypatch.setattr(parallel, "_count_cores", parallel._count_cores.__wrapped__)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [parallel.resolve_thread_count(n_jobs) for n_jobs in (None, -1, -2, -99, 9)] == [6, 6, 5, 1, 9]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert parallel.resolve_thread_count(None) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_multithreaded_fit_works_in_forked_child():
    expected = train_and_evaluate(WIDE_LAYERS, 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        naive.assert_bitwise_equal(
            pool.starmap_async(train_and_evaluate, [(WIDE_LAYERS, 2)]).get(60)[0], expected
        )


def test_parallel_map_preserves_order_when_enumerate_is_not_atomic(monkeypatch):
    """Without the GIL, another thread can run between `enumerate`'s reading of the item and of the index."""

    class InterleavedEnumerate:
        def __init__(self, items):
            self.items, self.indices = iter(items), itertools.count()

        def __iter__(self):
            return self

        def __next__(self):
            item = next(self.items)
            time.sleep(0.002 * (item % 2))
            return next(self.indices), item

    monkeypatch.setattr(parallel, "enumerate", InterleavedEnumerate, raising=False)
    assert parallel.parallel_map(lambda item: -item, range(30), 4) == [-item for item in range(30)]
