"""ONNX export of the estimators whose input is a numeric array."""

import json

import numpy as np
import pytest
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import NotFittedError

from netlet import Autoencoder, InputError, MLPClassifier, MLPRegressor, Perceptron, export_onnx

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

Z = np.random.default_rng(0).normal(size=(120, 3))
UNSCALED = Z * [60, 1e-4, 1] + [1.8e9, 0, 0]  # the first column is a timestamp
CLASS_INDICES = np.digitize(Z[:, 0] + Z[:, 1], [-0.5, 0.5])
LABELS = {
    "text": np.array(["é", "b", "ccc"])[CLASS_INDICES],
    "objects": np.array(["no", "yes"], object)[CLASS_INDICES // 2],
    "integers": CLASS_INDICES * 2**40 - 1,
    "floats": CLASS_INDICES * 1.0,
    "booleans": CLASS_INDICES > 0,
}
SMALL_MLP_PARAMETERS = {
    "hidden_layer_sizes": (9, 5),
    "max_iter": 30,
    "learning_rate_init": 0.03,
    "random_state": 0,
}


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("labels", LABELS)
def test_perceptron_export_matches_predictions_and_scores(export_session, labels, average):
    model = Perceptron(average=average).fit(Z, LABELS[labels])
    prediction, scores = export_session(model).run(["prediction", "scores"], {"X": Z})
    assert prediction.tolist() == model.predict(Z).tolist()
    np.testing.assert_allclose(scores, model.decision_function(Z), atol=1e-12, strict=True)


def test_sparsified_perceptron_export_predicts_positive_class_at_zero_score(export_session):
    model = Perceptron(fit_intercept=False).fit(Z, LABELS["objects"]).sparsify()
    assert export_session(model).run(["prediction"], {"X": np.zeros((1, 3))})[0].tolist() == ["yes"]


@pytest.mark.parametrize(
    "y", [*LABELS.values(), (Z > 0).astype(int), np.full(len(Z), 7)], ids=[*LABELS, "multilabel", "constant"]
)
def test_mlp_classifier_export_matches_predictions_and_probabilities(export_session, y):
    model = MLPClassifier(**SMALL_MLP_PARAMETERS).fit(UNSCALED, y)
    session = export_session(model)
    prediction, probabilities = session.run(["prediction", "probabilities"], {"X": UNSCALED})
    assert prediction.tolist() == model.predict(UNSCALED).tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(UNSCALED), atol=1e-10, strict=True)
    if y.ndim == 1:
        assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes_.tolist()


@pytest.mark.parametrize(
    ("X", "y", "options"),
    [
        (Z, Z[:, 0], {"activation": "logistic", "standardize": False}),
        (UNSCALED, UNSCALED, {"activation": "tanh"}),
        (UNSCALED, Z[:, 0] * 1e5, {"batch_norm": True, "dropout": 0.2}),
        (UNSCALED, CLASS_INDICES * 1000, {"loss": "poisson"}),
        (UNSCALED, Z[:, 0], {"solver": "lbfgs", "activation": "identity"}),
        (UNSCALED, Z[:, 0], {"early_stopping": True}),
        (Z.astype("f"), Z[:, 0], {}),
        ((Z * 100 + 1e5).astype("f"), Z[:, 0] * 100, {}),
        (Z.astype("f"), UNSCALED[:, 0], {}),
        (sparse.csr_array(Z.clip(0) * 100), Z[:, 0], {}),
    ],
)
def test_mlp_regressor_export_matches_predictions(export_session, X, y, options):
    model = MLPRegressor(**SMALL_MLP_PARAMETERS | options).fit(X, y)
    (actual,) = export_session(model).run(["prediction"], {"X": X.toarray() if sparse.issparse(X) else X})
    expected = model.predict(X)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert (np.abs(actual - expected) < 1e-5 * np.std(y, axis=0)).all()


def test_export_uses_edited_weights(export_session):
    model = MLPRegressor(**SMALL_MLP_PARAMETERS).fit(Z, Z[:, 0])
    original_predictions = model.predict(Z)
    model.intercepts_[-1] += 5
    np.testing.assert_allclose(export_session(model).run(None, {"X": Z})[0], original_predictions + 5)


@pytest.mark.parametrize("estimator_class", [Perceptron, MLPClassifier, MLPRegressor])
def test_export_of_unfitted_model_raises_not_fitted_error(tmp_path, estimator_class):
    with pytest.raises(NotFittedError):
        export_onnx(estimator_class(), tmp_path / "model.onnx")


def test_export_rejects_scikit_learn_class_of_same_name(tmp_path):
    with pytest.raises(InputError, match="sklearn's MLPRegressor has no ONNX form"):
        export_onnx(neural_network.MLPRegressor(), tmp_path / "model.onnx")


@pytest.mark.parametrize("parameters", [{}, {"tied_weights": True, "sparsity": 0.2, "noise": 0.3}])
@pytest.mark.parametrize(
    "X",
    [UNSCALED, Z.astype("float32"), (Z > 0).astype("float32")],
    ids=["unscaled", "standardized", "binary"],
)
def test_autoencoder_export_matches_transform(export_session, X, parameters):
    model = Autoencoder((9, 2), max_iter=30, random_state=0, **parameters).fit(X)
    np.testing.assert_allclose(
        export_session(model).run(["code"], {"X": X})[0], model.transform(X), atol=1e-5
    )
