import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import netlet
from netlet import Autoencoder, DivergenceError, InputError, ModelFileError, store
from netlet.network.network_program import NetworkProgram

_ORDER = np.random.default_rng(0).permutation(1797)
DIGITS, LABELS = (array[_ORDER] for array in load_digits(return_X_y=True))
TRAIN, TEST = DIGITS[:1400] / 16, DIGITS[1400:] / 16


def compute_squared_error(A, B):
    return ((A - B) ** 2).sum(axis=1).mean()


def make_low_rank_data(row_count=600, feature_count=12):
    rng = np.random.default_rng(1)
    signal = rng.normal(size=(row_count, 3)) @ rng.normal(size=(3, feature_count))
    return signal + rng.normal(0, 0.05, (row_count, feature_count))


def make_autoencoder(**settings):
    return Autoencoder(**{"hidden_layer_sizes": (16, 4), "max_iter": 4, "random_state": 0} | settings)


@parametrize_with_checks([make_autoencoder(), make_autoencoder(noise=0.2, sparsity=0.2, tied_weights=True)])
def test_autoencoder_passes_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("tied", [False, True])
def test_linear_autoencoder_finds_pca_subspace(tied):
    X = make_low_rank_data() + 7
    model = Autoencoder((3,), tied_weights=tied, random_state=0).fit(X)
    assert np.degrees(subspace_angles(model.coefs_[1].T, PCA(3).fit(X).components_.T)).max() < 0.5


@pytest.mark.parametrize("scale", [1, 16])
def test_default_reconstruction_error_is_below_three_quarters_of_pca(scale):
    model, pca, X = Autoencoder(random_state=0).fit(TRAIN * scale), PCA(10).fit(TRAIN * scale), TEST * scale
    assert model.out_activation_ == ("sigmoid" if scale == 1 else "identity")
    assert compute_squared_error(model.reconstruct(X), X) < 0.75 * compute_squared_error(
        pca.inverse_transform(pca.transform(X)), X
    )


@pytest.mark.parametrize("scale", [1, 16])
@pytest.mark.parametrize(
    ("noise_kind", "noise_by_scale"), [("masking", {1: 0.3, 16: 0.3}), ("gaussian", {1: 0.3, 16: 1})]
)
def test_denoising_halves_reconstruction_error(noise_kind, noise_by_scale, scale):
    model = Autoencoder((64, 32), noise=noise_by_scale[scale], noise_kind=noise_kind, random_state=0).fit(
        TRAIN * scale
    )
    noisy = model.corrupt(TEST * scale, random_state=0)
    assert compute_squared_error(model.reconstruct(noisy), TEST * scale) < 0.5 * compute_squared_error(
        noisy, TEST * scale
    )


@pytest.mark.parametrize(("target", "scale"), [(0.02, 1), (0.1, 1), (0.3, 1), (0.05, 16)])
def test_mean_latent_activation_matches_sparsity(target, scale):
    model, X = Autoencoder((100,), sparsity=target, random_state=0).fit(TRAIN * scale), TEST * scale
    assert model.transform(X).mean() == pytest.approx(target, rel=0.2)
    assert compute_squared_error(model.reconstruct(X), X) < 0.5 * compute_squared_error(X.mean(axis=0), X)


def test_features_of_any_scale_and_offset_are_reconstructed():
    X = (make_low_rank_data() + 1e6) * np.geomspace(1e-8, 1e12, 12)
    model = Autoencoder((16, 3), random_state=0).fit(np.c_[X, np.full(len(X), 0.1)])
    reconstructed = model.inverse_transform(model.transform(np.c_[X, np.full(len(X), 0.1)]))
    assert r2_score(X, reconstructed[:, :-1], multioutput="raw_values").min() > 0.95
    np.testing.assert_allclose(reconstructed[:, -1], 0.1, rtol=0.05)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    "X", [TRAIN, 5 + make_low_rank_data() * np.geomspace(1, 1e4, 12)], ids=["bounded", "real"]
)
def test_coefs_and_intercepts_apply_to_unscaled_inputs(X, tied):
    model = make_autoencoder(activation="tanh", tied_weights=tied).fit(X)
    W, b = model.coefs_, model.intercepts_
    latent = np.tanh(X @ W[0] + b[0]) @ W[1] + b[1]
    reconstructed = np.tanh(latent @ W[2] + b[2]) @ W[3] + b[3]
    np.testing.assert_allclose(model.transform(X), latent, atol=1e-4)
    np.testing.assert_allclose(
        model.reconstruct(X), expit(reconstructed) if X is TRAIN else reconstructed, atol=1e-5 * X.max()
    )
    np.testing.assert_array_equal(model.inverse_transform(model.transform(X)), model.reconstruct(X))
    with pytest.raises(ValueError, match="read-only"):
        W[0][0] = 0


def test_score_samples_and_score_shares_match_squared_errors():
    model = make_autoencoder().fit(TRAIN)
    squares = (model.reconstruct(TRAIN) - TRAIN) ** 2
    np.testing.assert_allclose(model.score_samples(TRAIN), -squares.sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(model.score_shares(TRAIN), squares / squares.sum(axis=1)[:, None], atol=1e-6)


def test_score_shares_identifies_anomalous_feature_at_any_scale():
    X = make_low_rank_data(feature_count=20) * np.geomspace(1e-3, 1e3, 20)
    model, anomalies = Autoencoder((3,), random_state=0).fit(X), X[:20] + 3 * np.diag(X.std(axis=0))
    assert model.score_shares(anomalies).argmax(axis=1).tolist() == list(range(20))
    assert model.score_samples(anomalies).max() < model.score_samples(X).min()


def test_distant_row_in_principal_subspace_scores_as_anomaly():
    X = make_low_rank_data()
    distant_rows = 10 * PCA(3).fit(X).components_ * X.std() * 12**0.5
    model = Autoencoder((3,), random_state=0).fit(X)
    assert model.score_samples(distant_rows).max() < 100 * model.score_samples(X).min()


def test_huge_value_gives_lowest_score_and_no_nan():
    model, X = make_autoencoder().fit(make_low_rank_data()), make_low_rank_data(3)
    X[1, 4], X[2] = 1e25, 3e38
    assert (model.score_samples(X) < -1e38).tolist() == [False, True, True]
    assert model.score_shares(X)[1].argmax() == 4
    np.testing.assert_allclose(model.score_shares(X).sum(axis=1), 1)


def test_unseen_digit_classes_score_below_training_class():
    model = Autoencoder((32, 4), random_state=0).fit(TRAIN[LABELS[:1400] == 3])
    assert roc_auc_score(LABELS[1400:] == 3, model.score_samples(TEST)) > 0.97


def test_pipeline_with_frames_keeps_feature_names():
    frame = pd.DataFrame(TRAIN).add_prefix("pixel")
    steps = make_pipeline(make_autoencoder(hidden_layer_sizes=(32, 12), max_iter=30), RidgeClassifier())
    steps.set_output(transform="pandas").fit(frame, LABELS[:1400])
    assert steps.score(frame, LABELS[:1400]) > 0.8
    assert list(steps[0].transform(frame).columns) == [f"autoencoder{k}" for k in range(12)]
    with pytest.raises(ValueError, match="feature names"):
        steps[0].score_samples(frame.iloc[:, ::-1])


@pytest.mark.parametrize("settings", [{}, {"noise": 0.2, "sparsity": 0.1, "tied_weights": True}])
def test_resume_after_saving_equals_uninterrupted_fit(tmp_path, settings):
    uninterrupted = make_autoencoder(**settings).fit(TRAIN)
    make_autoencoder(**settings).fit(TRAIN, pause_after=1).save(tmp_path / "model")
    resumed = pickle.loads(pickle.dumps(netlet.load(tmp_path / "model").resume(TRAIN, pause_after=2)))
    assert resumed.n_iter_ == 3
    assert resumed.resume(TRAIN).resume(TRAIN).loss_curve_ == uninterrupted.loss_curve_
    resumed.save(tmp_path / "model")
    np.testing.assert_array_equal(
        netlet.load(tmp_path / "model").score_samples(TEST), uninterrupted.score_samples(TEST)
    )


def test_keyboard_interrupt_keeps_partly_trained_model(monkeypatch):
    advance = NetworkProgram.run_slice

    def interrupt_at_step_25(program, target_step, *rates):
        cursor = advance(program, min(target_step, 25), *rates)
        if cursor.step == 25:
            raise KeyboardInterrupt
        return cursor

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="interrupted"):  # noqa: PT031
        patch.setattr(NetworkProgram, "run_slice", interrupt_at_step_25)
        model = make_autoencoder().fit(TRAIN)
    assert model.n_iter_ == 2
    before = model.score(TEST)
    assert model.resume(TRAIN).score(TEST) > before


@pytest.mark.parametrize(
    ("settings", "value", "message"),
    [
        ({}, np.nan, "NaN in row 5, column 7"),
        ({}, np.inf, "infinity in row 5, column 7"),
        ({"loss": "cross_entropy"}, 2, "2.0 in row 5, column 7; expected values from 0 to 1"),
        ({"hidden_layer_sizes": ()}, 0, "hidden_layer_sizes must be .* non-empty"),
        ({"hidden_layer_sizes": (3, 0)}, 0, "hidden_layer_sizes"),
        ({"noise": 1}, 0, "noise must be"),
        ({"sparsity": 0.1, "code_activation": "relu"}, 0, "sigmoid code"),
        ({"activation": "softmax"}, 0, "activation must be"),
        ({"standardize": "no"}, 0, "standardize must be"),
        ({"max_iter": 0}, 0, "max_iter"),
        ({"learning_rate": 1e9, "loss": "squared_error"}, 0, "diverged"),
    ],
)
def test_failed_fit_reports_cause_and_keeps_previous_model(settings, value, message):
    model, X = make_autoencoder().fit(TRAIN), TRAIN[:, :20].copy()
    X[5, 7], before = value, model.transform(TEST)
    with pytest.raises((InputError, DivergenceError), match=message):
        model.set_params(**settings).fit(X)
    np.testing.assert_array_equal(model.transform(TEST), before)


@pytest.mark.parametrize(
    "method", ["transform", "inverse_transform", "reconstruct", "score_samples", "score_shares", "resume"]
)
def test_methods_reject_nan_and_wrong_feature_count(method):
    model = make_autoencoder(hidden_layer_sizes=(64,)).fit(
        make_low_rank_data(feature_count=64), pause_after=1
    )
    with pytest.raises(InputError, match="NaN in row 0, column 2"):
        getattr(model, method)(np.where(np.arange(64) == 2, np.nan, TEST))
    with pytest.raises(ValueError, match="63"):
        getattr(model, method)(TEST[:, 1:])


@pytest.mark.parametrize("name", ["units", "limits", "weights/0", "weights/7"])
def test_load_rejects_inconsistent_array_shapes(tmp_path, name):
    settings, arrays = make_autoencoder().fit(TRAIN).get_state()
    store.write(tmp_path / "model", "autoencoder", settings, arrays | {name: arrays[name][..., 1:]})
    with pytest.raises(ModelFileError, match="valid autoencoder"):
        netlet.load(tmp_path / "model")


def test_complete_imputes_nan_and_keeps_observed_values():
    X = make_low_rank_data()
    model, is_missing = make_autoencoder(max_iter=100).fit(X), np.random.default_rng(0).random(X.shape) < 0.1
    imputed = model.complete(np.where(is_missing, np.nan, X))
    np.testing.assert_array_equal(imputed[~is_missing], X[~is_missing])
    assert np.square(imputed - X)[is_missing].mean() < 0.1 * X.var()
    with pytest.raises(InputError, match="infinity in row 1, column 0"):
        model.complete([X[0], [np.inf, np.nan, *X[1, 2:]]])
