"""Feature selection is used only where it lowers the out-of-fold error."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from encoded_arrays import make_encoded_dataset
from numpy.testing import assert_array_equal

from netlet import MLPRegressor, TabularClassifier, TabularRegressor, load
from netlet.cli import main
from netlet.models.table import cross_validation, ensemble_training
from netlet.models.table.ensemble_training import train_ensemble
from netlet.models.table.member_trainer import MemberTrainer
from netlet.training import callbacks, checkpoint, trainer
from netlet.training.progress import use_progress_listener

TARGET_FUNCTIONS = {
    "parity": lambda X: np.sign(X[:, :3]).prod(axis=1) + 2 * X[:, -1],
    "product": lambda X: 5 * X[:, :3].prod(axis=1) + 3 * X[:, -1],
    "weak columns": lambda X: 0.03 * X.sum(axis=1) + 2 * X[:, -1],
    "linear": lambda X: X.sum(axis=1),
}


def generate_data(name, row_count=500, column_count=10, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (row_count, column_count)).astype(np.float32)
    return X, TARGET_FUNCTIONS[name](X).astype(float)


def fit_ensemble(X, y, holdout=None, training=None, n_jobs=1, **options):
    dataset = make_encoded_dataset(X, y, 2, holdout=holdout, training=training)
    return train_ensemble(dataset, n_jobs=n_jobs, **options)


def disable_selection(monkeypatch):
    build_folds = ensemble_training._build_folds

    def build_unmasked_folds(*arguments):
        return [replace(fold, selector=None, freezes_gates=False) for fold in build_folds(*arguments)]

    monkeypatch.setattr(ensemble_training, "_build_folds", build_unmasked_folds)


def test_regressor_learns_three_way_xor_beside_main_effect():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (1500, 10))
    y = X[:, :3].prod(axis=1) + 0.5 * X[:, 3]
    model = TabularRegressor(n_networks=2, random_state=0, n_jobs=1).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.99


def test_classifier_learns_four_way_parity_of_categories():
    bits = np.random.default_rng(0).integers(2, size=(2500, 20))
    X = pl.DataFrame(np.array(["red", "blue"])[bits])
    y = np.where(bits[:, 19], 2, bits[:, :4].sum(axis=1) % 2)
    model = TabularClassifier(n_networks=2, random_state=0, n_jobs=1).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.99


def test_regressor_learns_ishigami_function():
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (3000, 3))
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    model = TabularRegressor(n_networks=2, random_state=0, n_jobs=1).fit(X[:2000], y[:2000])
    assert np.std(model.predict(X[2000:]) - y[2000:]) < 0.04 * y.std()


def test_pure_interaction_is_learned_in_table_too_long_for_masking(monkeypatch):
    monkeypatch.setattr(ensemble_training, "MAX_SELECTION_ROWS_PER_FEATURE", 100)
    X, y = generate_data("product", 4000)
    assert np.nanstd(fit_ensemble(X, y)[1][:, 0] - y) < 0.15 * y.std()


def test_model_equals_that_without_selection_if_masking_raises_error(monkeypatch):
    X, y = generate_data("weak columns", column_count=100)
    ensemble, out_of_fold, _ = fit_ensemble(X, y)
    disable_selection(monkeypatch)
    expected_ensemble, expected_out_of_fold, _ = fit_ensemble(X, y)
    assert_array_equal(ensemble.predict(X), expected_ensemble.predict(X))
    assert_array_equal(out_of_fold, expected_out_of_fold)


@pytest.mark.parametrize(("name", "expected_count"), [("linear", 2), ("parity", 4)])
def test_selection_trainers_run_only_if_columns_are_masked(monkeypatch, name, expected_count):
    trainers = []
    monkeypatch.setattr(
        cross_validation.CrossValidationTrainer, "train", lambda self, *_: trainers.append(self)
    )
    fit_ensemble(*generate_data(name))
    assert len(trainers) == expected_count


def test_selection_is_bitwise_identical_for_any_thread_count():
    X, y = generate_data("parity")
    (expected_ensemble, expected, _), (ensemble, actual, _) = (fit_ensemble(X, y, n_jobs=n) for n in (1, 4))
    assert_array_equal(actual, expected)
    assert_array_equal(ensemble.predict(X), expected_ensemble.predict(X))


def test_selection_decision_for_fold_ignores_its_own_targets():
    X, y = generate_data("parity", 1000, 30)
    folds = {"holdout": [np.arange(400), np.arange(400, 500)], "training": [np.arange(500, 1000)] * 2}
    changed_y = np.where(np.arange(len(y)) < 400, 4 * X[:, -1] - y, y)  # inverts the first fold's parity
    before, after = (fit_ensemble(X, target, **folds)[1][:, 0] for target in (y, changed_y))
    assert_array_equal(after[:400], before[:400])
    assert np.std(before[400:500] - y[400:500]) < 0.7 < np.std(after[400:500] - y[400:500])


def test_short_deadline_is_spent_on_networks_without_selection(monkeypatch):
    """The clock advances by 1 for each training step."""
    clock, advance = [0], MemberTrainer.advance

    def advance_with_clock(member_trainer, stops, rates):
        clock[0] += stops[-1] - member_trainer.step_count
        advance(member_trainer, stops, rates)

    monkeypatch.setattr(MemberTrainer, "advance", advance_with_clock)
    for module in ensemble_training, cross_validation, trainer, callbacks:
        monkeypatch.setattr(module, "monotonic", lambda: clock[0])
    X, y = generate_data("weak columns", column_count=100)
    actual = fit_ensemble(X, y, deadline=400)[0].predict(X)
    assert clock[0] <= 400
    disable_selection(monkeypatch)
    clock[0] = 0
    assert_array_equal(actual, fit_ensemble(X, y, deadline=400)[0].predict(X))


@pytest.mark.parametrize("stop_fraction", [0.3, 0.6, 0.9])
def test_resumed_training_matches_uninterrupted_training(tmp_path, stop_fraction):
    X, y = generate_data("parity")
    path = tmp_path / "checkpoint"
    manager = checkpoint.CheckpointManager(path, False)

    def save_and_abort(fraction, loss):
        if fraction > stop_fraction:
            manager.save()
            raise InterruptedError

    with (
        checkpoint.use_checkpoint(manager),
        use_progress_listener(save_and_abort),
        pytest.raises(InterruptedError),
    ):
        fit_ensemble(X, y)
    fractions = []
    with (
        checkpoint.use_checkpoint(checkpoint.CheckpointManager(path, True)),
        use_progress_listener(lambda fraction, loss: fractions.append(fraction)),
    ):
        ensemble, out_of_fold, _ = fit_ensemble(X, y)
    expected_ensemble, expected_out_of_fold, _ = fit_ensemble(X, y)
    assert min(fractions) > stop_fraction
    assert_array_equal(out_of_fold, expected_out_of_fold)
    assert_array_equal(ensemble.predict(X), expected_ensemble.predict(X))


def test_streamed_training_learns_pure_interaction(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = generate_data("product", 4000)
    frame = pl.DataFrame(X)
    frame.with_columns(y=y)[:3000].write_parquet("train.parquet")
    command = "train train.parquet --target y --out model --networks 1 --memory-limit 100kB"
    with pytest.raises(SystemExit, match="0"):
        main(command.split())
    assert "streamed" in capsys.readouterr().err
    assert np.std(load("model").predict(frame[3000:]) - y[3000:]) < 0.15 * y.std()


def test_mlp_scales_small_columns_that_matter_only_in_interaction():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (1000, 6))
    y, X = X[:, :3].prod(axis=1), X * [1e-4, 1e-4, 1, 1, 1, 1e-4]
    model = MLPRegressor(hidden_layer_sizes=30, max_iter=60, learning_rate_init=0.01, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.99
    assert (model._model.input_scaler.factor > 1).tolist() == [True, True, False, False, False, False]
