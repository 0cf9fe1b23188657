"""Thread counts and training inside joblib, Dask, multiprocessing and Jupyter workers."""

import multiprocessing
import os
import signal
import threading

import joblib
import numpy as np
import pytest

from netlet import Dense, Network
from netlet.utils import parallel


def get_thread_counts_on_eight_cores():
    """Return the default and an explicit thread count. This may run in another process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parallel, "_count_cores", lambda affinity: 8)
        return parallel.resolve_thread_count(None), parallel.resolve_thread_count(3)


@pytest.fixture
def unset_thread_limit(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("backend", "worker_count", "expected"), [("loky", 2, 4), ("threading", 2, 1), ("loky", 1, 8)]
)
def test_default_thread_count_is_limited_in_joblib_workers(
    backend, worker_count, expected, unset_thread_limit, monkeypatch
):
    monkeypatch.setattr("joblib._parallel_backends.cpu_count", lambda: 8)
    assert joblib.Parallel(worker_count, backend)([joblib.delayed(get_thread_counts_on_eight_cores)()]) == [
        (expected, 3)
    ]
    assert get_thread_counts_on_eight_cores() == (8, 3)


@pytest.mark.parametrize("processes", [False, True])
def test_default_thread_count_is_limited_in_dask_workers(processes, unset_thread_limit):
    distributed = pytest.importorskip("distributed")
    network_options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(
        processes=processes, n_workers=1, threads_per_worker=2, **network_options
    ) as client:
        assert client.submit(get_thread_counts_on_eight_cores).result(60) == (1, 3)
        os.environ.pop("OMP_NUM_THREADS", None)  # Dask leaves it set in the process that starts workers
        assert get_thread_counts_on_eight_cores() == (8, 3)


@pytest.mark.parametrize("pool", ["spawn", "loky", "threading"])
def test_multithreaded_fit_in_worker_matches_earlier_fit_in_parent(pool):
    X = np.random.default_rng(0).normal(size=(2000, 200)).astype(np.float32)
    networks = [Network([Dense(200, "tanh")], 200, random_state=0, n_jobs=2) for _ in range(3)]
    expected = networks.pop().fit(X, X).predict(X)
    if pool == "spawn":
        with multiprocessing.get_context(pool).Pool(1) as workers:
            trained = workers.starmap_async(Network.fit, [(network, X, X) for network in networks]).get(120)
    else:
        trained = joblib.Parallel(2, pool, timeout=120)(
            joblib.delayed(network.fit)(X, X) for network in networks
        )
    assert [np.array_equal(network.predict(X), expected) for network in trained] == [True, True]


def test_notebook_shows_compilation_message_and_can_interrupt_fit(tmp_path):
    manager, client = pytest.importorskip("jupyter_client.manager").start_new_kernel(
        env=os.environ | {"NETLET_CACHE_DIR": str(tmp_path), "IPYTHONDIR": str(tmp_path / "ipython")}
    )

    def run_cell(code):
        output = []

        def handle_output(message):
            output.append(message["content"].get("text", ""))
            if "training" in output[-1]:
                manager.interrupt_kernel()

        reply = client.execute_interactive(code, output_hook=handle_output, stop_on_error=False, timeout=200)
        return reply["content"].get("ename"), "".join(output)

    try:
        run_cell(
            "import numpy as np; from netlet import Dense, Network; X = np.ones((2000, 200), np.float32)"
        )
        error, output = run_cell("net = Network([Dense(200, 'tanh')], 200, n_jobs=2).fit(X, X)")
        assert error is None
        assert "compiling kernels" in output
        assert run_cell("print('training'); net.fit(X, X, epochs=10**6)")[0] == "KeyboardInterrupt"
        assert run_cell("print(net.fit(X, X).predict(X).shape)") == (None, "(2000, 200)\n")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="requires signal.pthread_kill")
def test_run_parallel_handles_sigint_while_waiting_for_a_task():
    """A signal delivered to another thread, as under Polars' handler, does not interrupt a blocking wait."""
    started, handled = threading.Event(), threading.Event()

    def handle_signal(number, frame):
        handled.set()

    def raise_signal():
        started.set()
        handled.wait(0.1)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        return handled.wait(5)

    previous_handler = signal.signal(signal.SIGINT, handle_signal)
    try:
        assert parallel.run_parallel([started.wait, raise_signal]) == [True, True]
    finally:
        signal.signal(signal.SIGINT, previous_handler)
