"""A model that `netlet train` saved has the interface of a scikit-learn estimator."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import permutation_importance
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

import netlet
from netlet import store
from netlet.estimators.encoded import EncodedModel
from netlet.models.conv.model import ImageModel
from netlet.models.table import TableModel
from netlet.workflows.options import TrainOptions
from netlet.workflows.train import train_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MLP_SETTINGS = {"hidden_layer_sizes": (8,), "max_iter": 40, "learning_rate_init": 0.03}
SUPERVISED_CASES = [
    ("table", "label", {"n_networks": 1}),
    ("table", "value", {"n_networks": 1}),
    ("mlp", "label", MLP_SETTINGS),
    ("mlp", "value", MLP_SETTINGS),
    ("perceptron", "label", {}),
]


def assert_saves_same_bytes(model, path):
    model.save(copy_path := f"{path}.copy")
    assert Path(copy_path).read_bytes() == Path(path).read_bytes()


@pytest.fixture(scope="module", params=SUPERVISED_CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def trained_case(request, frame, data_path, tmp_path_factory):
    """Return the path of a supervised model, with its features and target."""
    model_type, target, settings = request.param
    path = str(tmp_path_factory.mktemp("model") / "model.netlet")
    options = TrainOptions(
        target=target, drop=tuple({"label", "value"} - {target}), settings=settings, jobs=1
    )
    train_model(data_path, path, options, model_type)
    return path, frame.select("signal", "color"), frame[target].to_numpy()


def test_loaded_model_has_fitted_attributes(trained_case):
    path, X, y = trained_case
    model, is_classification = netlet.load(path), y.dtype == object
    check_is_fitted(model)
    assert isinstance(model, TableModel | EncodedModel)
    assert (is_classifier(model), is_regressor(model)) == (is_classification, not is_classification)
    assert (model.feature_names_in_.tolist(), model.n_features_in_) == (X.columns, 2)
    assert list(getattr(model, "classes_", [])) == (["down", "up"] if is_classification else [])
    assert model.holdout_scores_["rows"] > 0
    assert model.score(X, y) > 0.9
    assert_saves_same_bytes(model, path)
    assert_saves_same_bytes(pickle.loads(pickle.dumps(model)), path)


def test_sklearn_tools_accept_loaded_model(trained_case):
    path, X, y = trained_case
    model = netlet.load(path)
    signal, color = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert signal > color + 0.2
    assert make_pipeline(model).score(X, y) == model.score(X, y)
    assert get_scorer("roc_auc" if is_classifier(model) else "r2")(model, X, y) > 0.9
    assert cross_val_score(model, X, y, cv=2).min() > 0.85
    if is_classifier(model):
        assert CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y).score(X, y) > 0.9


def test_clone_of_loaded_model_is_unfitted(trained_case):
    path, X, _ = trained_case
    with pytest.raises(NotFittedError):
        clone(netlet.load(path)).predict(X)


def test_fit_replaces_state_of_loaded_model(trained_case, tmp_path):
    path, X, y = trained_case
    model, X = netlet.load(path), X.select(renamed="signal")
    y = np.where(y == "up", "minus", "plus") if is_classifier(model) else -y
    assert model.fit(X, y) is model
    model.save(tmp_path / "refit.netlet")
    for fitted in model, netlet.load(tmp_path / "refit.netlet"):
        assert fitted.feature_names_in_.tolist() == ["renamed"]
        assert fitted.score(X, y) > 0.9
        assert fitted.predict(X).tolist() == model.predict(X).tolist()


def test_loaded_table_model_keeps_training_parameters(data_path, frame, tmp_path):
    path, parameters = str(tmp_path / "model.netlet"), {"class_weight": "balanced", "use": ("color",)}
    options = TrainOptions(
        target="label", drop=("value",), **parameters, seed=7, settings={"n_networks": 1}, jobs=1
    )
    train_model(data_path, path, options)
    model, X = netlet.load(path), frame.select("signal", "color")
    assert model.get_params().items() >= (parameters | {"random_state": 7}).items()
    assert_saves_same_bytes(model, path)
    refit = clone(model.set_params(n_networks=1, n_jobs=1)).fit(X, frame["label"])
    np.testing.assert_array_equal(refit.predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="invalid parameters"):
        model.set_params(depth=2)


def test_loaded_image_model_has_classifier_interface(tmp_path):
    y = np.arange(80) % 2
    X = np.random.default_rng(0).random((80, 6, 6)) / 2 + y[:, None, None] / 2
    np.savez(tmp_path / "images.npz", X=X, y=y)
    path, settings = str(tmp_path / "model.netlet"), {"epochs": 15, "filters": 4, "flip": True}
    train_model(
        str(tmp_path / "images.npz"), path, TrainOptions(target="y", settings=settings, jobs=1), "conv"
    )
    model = netlet.load(path)
    check_is_fitted(model)
    assert isinstance(model, ImageModel)
    assert is_classifier(model)
    assert (model.classes_.tolist(), model.holdout_scores_["rows"]) == ([0, 1], 8)
    assert model.get_params().items() >= settings.items()
    assert_saves_same_bytes(model, path)
    assert cross_val_score(model, X, y, cv=2).min() > 0.9
    assert CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y).score(X, y) > 0.9
    assert model.fit(X, 6 - y).score(X, 6 - y) > 0.9
    assert model.classes_.tolist() == model.classes == [5, 6]


def test_loaded_encoded_autoencoder_is_transformer(data_path, frame, tmp_path):
    path, settings = str(tmp_path / "model.netlet"), {"hidden_layer_sizes": (2,), "max_iter": 3}
    train_model(data_path, path, TrainOptions(settings=settings, jobs=1), "autoencoder")
    model = netlet.load(path)
    np.testing.assert_array_equal(model.transform(frame), model.estimator.transform(model.matrix(frame)))
    assert model.score(frame) == pytest.approx(model.score_samples(frame).mean())
    assert make_pipeline(clone(model)).fit_transform(frame).shape == (240, 2)
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [("gaussian-rbm", {"n_components": 2, "n_iter": 2}), ("autoencoder", {"max_iter": 2})],
)
def test_array_model_keeps_table_locale_until_refit(model_type, settings, frame, tmp_path):
    numbers, path = frame.select("signal", "value"), str(tmp_path / "model.netlet")
    numbers.write_csv(tmp_path / "table.csv", separator=";", decimal_comma=True)
    train_model(str(tmp_path / "table.csv"), path, TrainOptions(settings=settings, jobs=1), model_type)
    assert store.read(path).settings["style"]["decimal"] == "comma"
    model = netlet.load(path)
    assert_saves_same_bytes(model, path)
    model.fit(numbers).save(path)
    assert not {"style", "profile"} & store.read(path).settings.keys()


def test_format_1_energy_model_keeps_legacy_locale_when_saved_again(tmp_path):
    netlet.load(Path(__file__).parents[2] / "fixtures/format-1/gaussian-rbm.netlet").save(tmp_path / "model")
    assert store.read(tmp_path / "model").settings["style"] == {"legacy": True}
