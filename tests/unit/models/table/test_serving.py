from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import specimens

from netlet import load

THREAD_COUNT = 8


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("table", "predict_interval"),
        ("tabular-classifier", "predict_proba"),
        ("tabular-regressor", "predict"),
    ],
)
def test_concurrent_predictions_of_newly_loaded_model_match_sequential_ones(name, method):
    path, X, *_ = specimens.read_specimen(name)
    rows = [dict(zip(X, values, strict=True)) for values in zip(*X.values(), strict=True)]
    fast_rows = [row | {"date": None} for row in rows]  # a text date takes the slow path
    requests = [*fast_rows * 10, *rows[:4], rows[:3], fast_rows * 10]
    predict_sequentially, predict_concurrently = (getattr(load(path), method) for _ in range(2))
    expected, barrier = [predict_sequentially(request) for request in requests], Barrier(THREAD_COUNT)

    def serve_requests(seed):
        barrier.wait()
        return {
            k: predict_concurrently(requests[k])
            for k in np.random.default_rng(seed).permutation(len(requests))
        }

    assert len({output.tobytes() for output in expected}) > 20
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        for outputs in pool.map(serve_requests, range(THREAD_COUNT)):
            assert all(np.array_equal(outputs[k], output) for k, output in enumerate(expected))
