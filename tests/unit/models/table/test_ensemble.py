import copy
import itertools

import numpy as np
import pytest
from encoded_arrays import make_encoded_dataset
from numpy.testing import assert_allclose, assert_array_equal

from netlet.model_selection.folds import make_folds
from netlet.models.table import cross_validation, ensemble_training
from netlet.models.table.ensemble import Ensemble
from netlet.models.table.ensemble_training import train_ensemble
from netlet.models.table.member_trainer import MemberTrainer
from netlet.models.table.snapshot_selection import SnapshotSelection
from netlet.training import callbacks, trainer
from netlet.training.progress import use_progress_listener

CARDINALITIES = [0, 0, 4]


def generate_data(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(row_count, 2)), rng.integers(4, size=row_count)]).astype(np.float32)
    return X, X[:, 0] * X[:, 1] + (X[:, 2] == 1) + rng.normal(0, 0.3, row_count)


X, Y = generate_data(600)
X_NEW, Y_NEW = generate_data(2000, seed=1)


def fit_ensemble(
    X=X, y=Y, cardinalities=CARDINALITIES, class_count=0, holdout=None, training=None, **options
):
    return train_ensemble(
        make_encoded_dataset(X, y, 2, cardinalities, class_count, holdout, training), **options
    )


def compute_rmse(ensemble, X=X_NEW):
    return np.sqrt(np.mean((ensemble.predict(X)[:, 0] - Y_NEW) ** 2))


@pytest.fixture(scope="module")
def fitted():
    return fit_ensemble(n_jobs=1)


@pytest.mark.parametrize("n_jobs", [2, 6])
def test_ensemble_is_bitwise_identical_for_any_thread_count(fitted, n_jobs):
    ensemble, holdout_outputs, _ = fit_ensemble(n_jobs=n_jobs)
    assert_array_equal(holdout_outputs, fitted[1])
    assert_array_equal(ensemble.predict(X_NEW, n_jobs=2), fitted[0].predict(X_NEW, n_jobs=1))
    assert_array_equal(ensemble.predict(X_NEW[:1]), ensemble.predict(X_NEW)[:1])


def test_holdout_outputs_are_nan_outside_scored_rows(fitted):
    assert_array_equal(np.flatnonzero(~np.isnan(fitted[1])), make_folds(Y, 2, 0).scored_indices)


@pytest.mark.parametrize("class_count", [0, 2])
def test_holdout_output_is_independent_of_same_row_target(class_count):
    y, fold = (Y > 0).astype(np.intp) if class_count else Y, np.arange(200)
    changed_y = y.copy()
    changed_y[fold[::2]] = 1 - y[fold[::2]]
    before, after = (
        fit_ensemble(y=values, holdout=[fold], class_count=class_count)[1] for values in (y, changed_y)
    )
    assert_array_equal(after[fold[::2]], before[fold[::2]])
    assert not np.array_equal(after[fold[1::2]], before[fold[1::2]])


def test_snapshot_selection_of_fold_is_independent_of_its_targets():
    """The training rows are fixed, so only a snapshot selection could depend on the first fold's targets."""
    folds = {"holdout": [np.arange(100), np.arange(100, 200)], "training": [np.arange(200, 600)] * 2}
    changed_y = np.where(np.arange(len(Y)) < 100, -Y, Y)
    before, after = (fit_ensemble(y=values, **folds)[1] for values in (Y, changed_y))
    assert_array_equal(after[:100], before[:100])
    assert not np.array_equal(after[100:200], before[100:200])


def test_noise_features_raise_rmse_by_under_15_percent(fitted):
    rng = np.random.default_rng(3)
    noisy, noisy_new = (np.hstack([x, rng.normal(size=(len(x), 50))], dtype=np.float32) for x in (X, X_NEW))
    assert compute_rmse(fitted[0]) < 0.45
    assert compute_rmse(
        fit_ensemble(noisy, cardinalities=CARDINALITIES + [0] * 50)[0], noisy_new
    ) < 1.15 * compute_rmse(fitted[0])


@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_predictions_are_equivariant_to_target_scale_and_offset(fitted, unit, offset):
    predictions = fit_ensemble(y=Y * unit + offset)[0].predict(X_NEW)
    assert np.std((predictions - offset) / unit - fitted[0].predict(X_NEW)) < 0.05


def test_constant_target_is_predicted_exactly():
    assert_allclose(fit_ensemble(X[:20], np.full(20, 7.0))[0].predict(X_NEW), 7)


def test_ensemble_learns_feature_with_2000_categories():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=2000), np.arange(2000).repeat(5)
    ensemble = fit_ensemble(
        codes[:, None].astype("f"), effects[codes] + rng.normal(0, 0.2, len(codes)), cardinalities=[2000]
    )[0]
    predictions = ensemble.predict(np.append(np.arange(2000), np.nan)[:, None].astype("f"))[:, 0]
    assert np.std(predictions[:-1] - effects) < 0.3
    assert abs(predictions[-1]) < 0.5


def test_holdout_rows_outside_validation_sample_are_predicted_unless_deadline_passed(monkeypatch):
    monkeypatch.setattr(
        ensemble_training, "_sample_rows", lambda rows, max_count, rng: rows[:50] if len(rows) < 200 else rows
    )
    scored, holdout_outputs = make_folds(Y, 2, 0).scored_indices, fit_ensemble()[1][:, 0]
    assert np.std(holdout_outputs[scored] - Y[scored]) < 0.5
    assert np.count_nonzero(~np.isnan(fit_ensemble(deadline=0.0)[1])) == 100


def test_deadline_shortens_schedule_and_training_completes_it(monkeypatch):
    """The clock advances by 1 for each step of each network."""
    clock, ends, advance = [0], {}, MemberTrainer.advance

    def advance_with_clock(member_trainer, stops, rates):
        clock[0] += stops[-1] - member_trainer.step_count
        advance(member_trainer, stops, rates)
        ends[member_trainer] = member_trainer.step_count, rates.args[-1]

    monkeypatch.setattr(MemberTrainer, "advance", advance_with_clock)
    for module in (ensemble_training, cross_validation, trainer, callbacks):
        monkeypatch.setattr(module, "monotonic", lambda: clock[0])
    ensemble = fit_ensemble(deadline=400, n_jobs=1)[0]
    assert 360 <= clock[0] <= 400
    assert [steps for steps, _ in ends.values()] == [total for _, total in ends.values()]
    assert compute_rmse(ensemble) < 0.6


def test_keyboard_interrupt_keeps_best_snapshot():
    def interrupt(fraction, loss):
        if fraction > 0.3:
            raise KeyboardInterrupt

    with use_progress_listener(interrupt):
        ensemble, holdout_outputs, reason = fit_ensemble()
    assert reason is trainer.StopReason.INTERRUPTED
    assert compute_rmse(ensemble) < 0.7
    assert np.count_nonzero(~np.isnan(holdout_outputs)) == 240


@pytest.mark.parametrize(
    ("errors", "steps", "snapshot", "is_final"),
    [
        ([9, 5, 4, 5, 6, 7, 1], 100, 2, True),
        ([9, 8, 7, 6, 5, 4], 1000, 5, False),
        ([9, 9.01, 9.01, 9.01, 9.01, 1], 100, 5, False),
        ([9, 9.01, 9.01, 9.01, 9.01, 1], 1000, 0, True),
    ],
)
def test_snapshot_selection_is_final_after_error_increase_or_late_plateau(errors, steps, snapshot, is_final):
    selection = SnapshotSelection()
    for error in errors:
        selection = selection.add_snapshot(np.array([error + 1, error]), steps)
    assert (selection.snapshot, selection.scale_index, selection.is_final) == (snapshot, 1, is_final)


def test_from_state_rejects_corrupt_settings(fitted):
    settings, arrays = fitted[0].get_state()
    key_paths = [("n_classes",), ("levels", 0), ("levels",), ("networks",), ("networks", 0, "dense")]
    key_paths += [("networks", 0, "sizes", 0), ("networks", 0, "widths", 1), ("networks", 0, "dense", 0, 0)]
    for (*path, last), value in itertools.product(key_paths, [-1, 10**12, 3, "x", None, []]):
        changed = target = copy.deepcopy(settings)
        for key in path:
            target = target[key]
        if target[last] != value:
            target[last] = value
            with pytest.raises((ValueError, TypeError, KeyError)):
                Ensemble.from_state(changed, arrays)
