import numpy as np
import pytest
from encoded_arrays import make_encoded_dataset

import netlet
from benchmarks.scaling.simulated import SimulatedBackend
from netlet.data.shards import Shard
from netlet.distributed.context import DataSource, ExecutionContext
from netlet.distributed.shard_trainer import merge_states
from netlet.distributed.strategies import choose_replica_count
from netlet.models.table.ensemble_training import train_ensemble

RNG = np.random.default_rng(0)
X = RNG.normal(size=(9000, 3)).astype(np.float32)
Y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.5 * RNG.normal(size=len(X))
TRAINING, TEST = np.argsort(Y[:6000]), slice(6000, None)


pytestmark = pytest.mark.usefixtures("eager_replicas")


@pytest.mark.parametrize(
    ("worker_count", "network_count", "max_count", "expected"),
    [
        (1, 6, 9, 1),
        (2, 6, 9, 1),
        (4, 6, 9, 2),
        (6, 6, 9, 1),
        (32, 6, 9, 5),
        (8, 1, 9, 8),
        (8, 1, 2, 2),
        (8, 1, 0, 1),
    ],
)
def test_replica_count_is_smallest_that_uses_the_workers(worker_count, network_count, max_count, expected):
    assert choose_replica_count(worker_count, network_count, max_count) == expected


def test_short_table_uses_one_replica_and_reports_idle_workers(tmp_path, monkeypatch, caplog):
    monkeypatch.undo()
    with ExecutionContext(2**30, tmp_path, backend=SimulatedBackend(32)) as context:
        assert compute_table_rmse(DataSource(context)) == pytest.approx(
            compute_table_rmse(DataSource()), rel=1e-5
        )
    assert caplog.messages == [
        "31 of 32 workers stay idle: more replicas would reduce accuracy on this table"
    ]


def test_merge_states_weights_by_row_count_in_any_grouping():
    states = [
        {"steps": 5, "buffers": RNG.normal(size=(3, 4)), "weight_sum": RNG.normal(size=4), "loss_sum": 1.0}
        | {"rows": rows, "accumulators": [np.ones(2)]}
        for rows in (10, 0, 30, 60)
    ]
    for merged_state in (
        merge_states(*states),
        merge_states(merge_states(*states[:3]), merge_states(states[3])),
    ):
        for name in "buffers", "weight_sum":
            assert np.allclose(
                merged_state[name], np.average([state[name] for state in states], 0, [10, 0, 30, 60])
            )
        assert (
            merged_state["steps"],
            merged_state["rows"],
            merged_state["loss_sum"],
            merged_state["accumulators"][0][0],
        ) == (5, 100, 4, 4)


def fit_mlp(data_source, weights=None, **settings):
    model = netlet.MLPRegressor(hidden_layer_sizes=(8,), random_state=0, **settings)
    return model._train(X[TRAINING].astype(float), Y[TRAINING], weights, source=data_source)


@pytest.mark.filterwarnings("ignore:Maximum iterations", "ignore:batch_size")
def test_local_sgd_with_one_step_per_round_equals_full_batch_descent(tmp_path):
    """With one batch per shard, local SGD is plain gradient descent."""
    settings = {"solver": "sgd", "momentum": 0.5, "max_iter": 4, "learning_rate_init": 0.05, "alpha": 0.0}
    weights = RNG.random(6000)
    with ExecutionContext(2**30, tmp_path, backend=SimulatedBackend(3)) as context:
        parallel = fit_mlp(DataSource(context), weights, batch_size=2000, **settings)
    serial = fit_mlp(DataSource(), weights, batch_size=6000, **settings)
    assert np.allclose(parallel.predict(X), serial.predict(X), atol=1e-9)
    assert np.allclose(parallel.loss_curve_, serial.loss_curve_)
    assert parallel.t_ == serial.t_


def compute_table_rmse(data_source):
    ensemble = train_ensemble(
        make_encoded_dataset(X[TRAINING], Y[TRAINING], 1), data_source=data_source
    ).ensemble
    return np.sqrt(np.mean((ensemble.predict(X[TEST])[:, 0] - Y[TEST]) ** 2))


def test_local_sgd_matches_in_memory_error_on_sorted_rows(tmp_path):
    with ExecutionContext(2**30, tmp_path, backend=SimulatedBackend(3)) as context:
        assert (
            1e-4 < abs(compute_table_rmse(DataSource(context)) / compute_table_rmse(DataSource()) - 1) < 0.02
        )


def test_replicas_train_on_disjoint_shards_that_cover_the_table(tmp_path, monkeypatch):
    from netlet.models.mlp.epoch_runners import MLPShardTrainer

    targets_by_replica, select_rows = {}, MLPShardTrainer.select_rows

    def record_targets(trainer, shard: Shard):
        targets_by_replica.setdefault(trainer.replica_index, set()).update(shard.y[:, 0])
        return select_rows(trainer, shard)

    monkeypatch.setattr(MLPShardTrainer, select_rows.__name__, record_targets)
    with ExecutionContext(2**16, tmp_path, backend=SimulatedBackend(2)) as context:
        fit_mlp(DataSource(context), tol=1.0, n_iter_no_change=1)
    assert not targets_by_replica[0] & targets_by_replica[1]
    assert targets_by_replica[0] | targets_by_replica[1] == set(Y[TRAINING])
