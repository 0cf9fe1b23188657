"""Training on a real Dask scheduler with real worker processes, all on the loopback interface."""

import http.client
import socket
import ssl
import threading
import time
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest
from scipy.sparse import csr_array

import netlet
from benchmarks.scaling.simulated import SimulatedBackend
from netlet.distributed import dask_backend
from netlet.distributed.context import DataSource, ExecutionContext
from netlet.errors import ClusterError, DivergenceError, InputError

pytestmark = [
    pytest.mark.filterwarnings("ignore:Maximum iterations"),
    pytest.mark.usefixtures("eager_replicas"),
]

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12_000, 4))
Y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.5 * RNG.normal(size=len(X))
TRAINING, TEST = np.argsort(Y[:6000]), slice(6000, None)


@pytest.fixture(scope="module")
def client():
    with dask_backend.connect_client("local", 2) as client:
        yield client


def compute_rmse(model):
    return np.sqrt(np.mean((model.predict(X[TEST]) - Y[TEST]) ** 2))


def create_mlp(**settings):
    return netlet.MLPRegressor(hidden_layer_sizes=(32,), random_state=0, **settings)


def test_local_cluster_listens_only_on_loopback(client):
    workers = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]
    sockets = [
        connection for process in (psutil.Process(), *workers) for connection in process.net_connections()
    ]
    assert {connection.laddr.ip for connection in sockets if connection.status == psutil.CONN_LISTEN} == {
        "127.0.0.1"
    }


def test_local_cluster_rejects_client_without_its_credentials(client):
    addresses = [client.scheduler.address, *client.nthreads()]
    assert all(address.startswith("tls://127.0.0.1:") for address in addresses)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    for address in addresses:
        connection = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), timeout=10)
        received = b""
        with suppress(ssl.SSLError, ConnectionError), context.wrap_socket(connection) as secured:
            received = secured.recv(1)  # Dask sends its handshake to a peer that it accepts
        assert received == b""


def test_local_cluster_serves_no_http_page(client):
    port = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.http_server.port)
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/json/identity.json")
        assert connection.getresponse().status == 404


def test_table_model_matches_in_memory_error_and_deletes_its_shards(client, tmp_path):
    local_model, cluster_model = (
        netlet.TabularRegressor(n_networks=1, random_state=0).fit(X[TRAINING], Y[TRAINING], **options)
        for options in ({}, {"client": client, "scratch": tmp_path})
    )
    assert compute_rmse(cluster_model) == pytest.approx(compute_rmse(local_model), rel=0.02)
    assert cluster_model.holdout_scores_["rmse"] == pytest.approx(compute_rmse(cluster_model), rel=0.05)
    assert not list(tmp_path.iterdir())


def test_mlp_matches_in_memory_error(client):
    model = create_mlp(learning_rate_init=0.01, batch_size=50, max_iter=60, early_stopping=True)
    assert compute_rmse(model.fit(X[TRAINING], Y[TRAINING], client=client)) < 1.02 * compute_rmse(
        model.fit(X[TRAINING], Y[TRAINING])
    )


@pytest.mark.parametrize("solver", ["soap", "muon"])
def test_mlp_with_matrix_optimizer_matches_in_memory_error(client, solver):
    model = create_mlp(solver=solver, learning_rate_init=0.01, batch_size=50, max_iter=20)
    cluster_rmse = compute_rmse(model.fit(X[TRAINING], Y[TRAINING], client=client))
    assert cluster_rmse < 1.05 * compute_rmse(model.fit(X[TRAINING], Y[TRAINING]))


def test_killing_a_worker_during_a_round_does_not_change_the_model(client):
    def fit_and_predict():
        model = netlet.MLPRegressor(hidden_layer_sizes=(128, 128), batch_size=2, max_iter=4, random_state=0)
        return model.fit(X, Y, client=client).predict(X)

    def kill_busy_worker():
        while not killed and not done.is_set():
            for worker, tasks in client.processing().items():
                if not killed and any("run_local_steps" in task for task in tasks):
                    killed.append(psutil.Process(pids[worker]).kill())

    expected, pids, killed, done = (
        fit_and_predict(),
        client.run(lambda: psutil.Process().pid),
        [],
        threading.Event(),
    )
    (killer := threading.Thread(target=kill_busy_worker)).start()
    try:
        assert np.array_equal(fit_and_predict(), expected)
    finally:
        done.set()
        killer.join()
    assert killed
    client.wait_for_workers(2, timeout=60)


def test_backend_rejects_directory_that_workers_cannot_read(client, tmp_path):
    with pytest.raises(ClusterError, match=r"workers cannot read: tls://127.0.0.1.* scratch=") as caught:
        dask_backend.DaskBackend(client, tmp_path / "only here")
    assert str(tmp_path) in str(caught.value)


def test_worker_exception_reaches_the_caller_unchanged(client):
    with pytest.raises(DivergenceError, match="Lower the learning rate"):
        create_mlp(solver="sgd", learning_rate_init=1e4).fit(X, Y, client=client)


def test_fit_rejects_input_that_a_cluster_does_not_support(client):
    X_with_nan = X.copy()
    X_with_nan[7000, 2] = np.nan
    with pytest.raises(InputError, match="row 7000, column 2"):
        create_mlp(standardize=False).fit(X_with_nan, Y, client=client)
    with pytest.raises(InputError, match="dense rows"):
        create_mlp().fit(csr_array(X), Y, client=client)
    with pytest.raises(InputError, match="lbfgs"):
        create_mlp(solver="lbfgs").fit(X, Y, client=client)
    with pytest.raises(InputError, match=r"distributed\.Client, got 'local'"):
        create_mlp().fit(X, Y, client="local")


@pytest.mark.parametrize(
    ("scheme", "is_listening"), [("tcp", False), ("tcp", True), ("http", False), ("tls", False)]
)
def test_connecting_to_closed_or_unresponsive_port_raises_cluster_error(monkeypatch, scheme, is_listening):
    monkeypatch.setattr(dask_backend, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        if is_listening:
            unresponsive_socket.listen()
        address, start_time = f"{scheme}://127.0.0.1:{unresponsive_socket.getsockname()[1]}", time.monotonic()
        with pytest.raises(ClusterError, match=f"cannot reach a Dask scheduler at {address}"):
            dask_backend.connect_client(address, 1).__enter__()
    assert time.monotonic() - start_time < 30


def test_scheduler_without_workers_raises_cluster_error(monkeypatch):
    monkeypatch.setattr(dask_backend, "FIRST_WORKER_TIMEOUT_SECONDS", 0.1)
    with (
        dask_backend.connect_client("local", 0) as empty_client,
        pytest.raises(ClusterError, match="no workers"),
    ):
        create_mlp().fit(X, Y, client=empty_client)


def test_merging_replicas_on_workers_matches_simulated_backend(client, monkeypatch, tmp_path):
    monkeypatch.setattr("netlet.distributed.context.MIN_REPLICA_ROW_COUNT", 1000)
    with (
        ExecutionContext(2**30, tmp_path) as real,
        ExecutionContext(2**30, tmp_path, backend=SimulatedBackend(11)) as simulated,
    ):
        real.attach_client(client)
        real.backend.worker_count = 11
        first, second = (
            create_mlp(max_iter=2)._train(X, Y, None, source=DataSource(context))
            for context in (real, simulated)
        )
    assert np.array_equal(first.predict(X), second.predict(X))
