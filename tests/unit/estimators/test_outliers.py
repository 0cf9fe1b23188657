import warnings

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn import neural_network

import netlet
from netlet.errors import OutlierWarning

pytestmark = [
    pytest.mark.filterwarnings("error::netlet.errors.OutlierWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
MLP_OPTIONS = {"hidden_layer_sizes": 16, "learning_rate_init": 0.02, "max_iter": 40, "random_state": 0}


def make_rows(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    return X, 3 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] + 0.3 * rng.normal(size=row_count)


def copy_with_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def fit_table_model(X, y, **options):
    return netlet.TabularRegressor(n_networks=2, random_state=0, n_jobs=1, **options).fit(X, y)


X_TEST, Y_TEST = make_rows(500, seed=1)


@pytest.mark.parametrize(("row_count", "value"), [(100, -999), (1100, 9999)])
def test_table_model_excludes_an_extreme_target(row_count, value):
    X, y = make_rows(row_count)
    with pytest.warns(OutlierWarning, match="excluded row 18 ") as caught:
        model = fit_table_model(X, copy_with_value(y, 17, value))
    assert caught[0].filename == __file__
    clean = fit_table_model(np.delete(X, 17, axis=0), np.delete(y, 17))
    assert np.array_equal(model.predict_interval(X_TEST), clean.predict_interval(X_TEST))
    assert model.holdout_scores_ == clean.holdout_scores_ | {"excluded_rows": 1}
    assert model.score(X_TEST, Y_TEST) > 0.9


def test_negative_sentinel_does_not_disable_the_log_link():
    X, y = make_rows(1100)
    with pytest.warns(OutlierWarning, match="row 18 "):
        model = fit_table_model(X, copy_with_value(1e5 * np.exp(y / 4), 17, -999))
    assert "exp" in {network.layers[-1].activation for network in model.model_.ensemble.networks}


def test_keep_outliers_trains_on_every_row():
    X, y = make_rows(200)
    scores = fit_table_model(X, copy_with_value(y, 17, 9999), keep_outliers=True).holdout_scores_
    assert "excluded_rows" not in scores
    assert scores["baseline_mae"] > 40


def test_table_model_learns_a_rare_regime_that_a_category_explains():
    X, y = make_rows(1100)
    is_rare = np.arange(1100) % 140 == 5
    frame = pl.DataFrame(X).with_columns(kind=np.where(is_rare, "wholesale", "retail"))
    model = fit_table_model(frame, y + 500 * is_rare)
    assert model.predict(frame.filter(is_rare)).mean() > 400


@pytest.mark.parametrize("value", [999_999, np.inf])
def test_table_model_is_robust_to_an_extreme_feature(value):
    X, y = make_rows(600)
    with pytest.warns(OutlierWarning, match="in row 18 "):
        model = fit_table_model(copy_with_value(X, (17, 0), value), y)
    assert model.score(X_TEST, Y_TEST) > fit_table_model(X, y).score(X_TEST, Y_TEST) - 0.005
    assert abs(model.predict(copy_with_value(X_TEST, (0, 0), value))[0]) < 2 * np.abs(y).max()


def test_mlp_regressor_warns_of_an_extreme_target_and_keeps_the_scikit_learn_loss():
    X, y = make_rows(600)
    y[17] = -999
    with pytest.warns(OutlierWarning, match=r"y\[17\] = -999"):
        model = netlet.MLPRegressor(standardize=False, **MLP_OPTIONS).fit(X, y)
    expected = neural_network.MLPRegressor(**MLP_OPTIONS).fit(X, y)
    np.testing.assert_allclose(model.loss_curve_, expected.loss_curve_, rtol=1e-6)


@pytest.mark.parametrize("value", [999_999, -1e14])
def test_mlp_replaces_an_extreme_feature_in_training_and_after_loading(value, tmp_path):
    X, y = make_rows(600)
    with pytest.warns(OutlierWarning, match=r"X\[17, 0\]"):
        model = netlet.MLPRegressor(**MLP_OPTIONS).fit(copy_with_value(X, (17, 0), value), y)
    model.save(tmp_path / "model")
    clean_score = netlet.MLPRegressor(**MLP_OPTIONS).fit(X, y).score(X_TEST, Y_TEST)
    assert (
        netlet.load(tmp_path / "model").score(copy_with_value(X_TEST, (0, 0), value), Y_TEST)
        > clean_score - 0.01
    )
    with pytest.raises(ValueError, match="inf"):
        model.predict(copy_with_value(X_TEST, (0, 0), np.inf))


def test_mlp_replaces_an_extreme_entry_of_a_sparse_matrix():
    X, y = make_rows(600)
    with pytest.warns(OutlierWarning, match=r"X\[17, 0\] = 999999"):
        model = netlet.MLPRegressor(**MLP_OPTIONS).fit(csr_array(copy_with_value(X, (17, 0), 999_999)), y)
    assert model.score(csr_array(copy_with_value(X_TEST, (0, 0), 999_999)), Y_TEST) > 0.94


def test_partial_fit_replaces_an_extreme_feature_of_a_later_batch():
    X, y = make_rows(200)
    model = netlet.MLPRegressor(**MLP_OPTIONS).partial_fit(X, y)
    with pytest.warns(OutlierWarning, match=r"X\[17, 0\]"):
        model.partial_fit(copy_with_value(X, (17, 0), 999_999), y)
    for _ in range(100):
        model.partial_fit(X, y)
    assert model.score(X_TEST, Y_TEST) > 0.94


def test_exported_mlp_replaces_an_extreme_feature(onnxruntime, tmp_path):
    X, y = make_rows(600)
    X[17, 0] = 999_999
    with pytest.warns(OutlierWarning):
        model = netlet.MLPRegressor(**MLP_OPTIONS).fit(X, y)
    netlet.export_onnx(model, tmp_path / "model.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": X})
    np.testing.assert_allclose(exported, model.predict(X), atol=1e-4)


def test_mlp_without_standardize_only_warns_of_an_extreme_feature():
    X, y = make_rows(600)
    X[17, 0] = 999
    with pytest.warns(OutlierWarning, match="as scikit-learn uses it"):
        model = netlet.MLPClassifier(standardize=False, **MLP_OPTIONS).fit(X, y > 0)
    expected = neural_network.MLPClassifier(**MLP_OPTIONS).fit(X, y > 0)
    np.testing.assert_allclose(model.coefs_[0], expected.coefs_[0], rtol=1e-6)


def test_mlp_keeps_extreme_values_that_identify_a_rare_class():
    X, _ = make_rows(600)
    is_rare = np.arange(600) % 120 == 5
    X[is_rare, 3] += 5000
    assert netlet.MLPClassifier(**MLP_OPTIONS).fit(X, is_rare).predict(X).tolist() == is_rare.tolist()


def test_perceptron_warns_of_an_extreme_feature():
    X, y = make_rows(200)
    with pytest.warns(OutlierWarning, match=r"X\[17, 0\] = 999999"):
        netlet.Perceptron().fit(copy_with_value(X, (17, 0), 999_999), y > 0)


@pytest.mark.parametrize("value", [999_999, 1e14])
@pytest.mark.parametrize(
    "model",
    [
        netlet.Autoencoder((3,), max_iter=60, random_state=0),
        netlet.GaussianRBM(4, n_iter=10, random_state=0),
        netlet.DBN((8, 4), visible="gaussian", n_iter=10, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_unsupervised_model_is_robust_to_an_extreme_feature(model, value):
    X, X_test = (np.column_stack([rows[:, :3], y]) for rows, y in (make_rows(600), (X_TEST, Y_TEST)))
    clean_error = np.square(model.fit(X).reconstruct(X_test) - X_test).mean()
    X[17, 0] = value
    with pytest.warns(OutlierWarning, match=r"X\[17, 0\]"):
        model.fit(X)
    assert np.square(model.reconstruct(X_test) - X_test).mean() < 1.1 * clean_error + 0.01
    if hasattr(model, "score_samples"):
        with warnings.catch_warnings(action="ignore"):
            assert model.score_samples(X).argmin() == 17
