"""Tests of the behavior that all five energy-based estimators share."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import neural_network
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import netlet
from benchmarks.energy import data
from netlet import DBN, BernoulliRBM, BoltzmannMachine, GaussianRBM, Hopfield, InputError, store
from netlet.models.energy import program

X = data.make_noisy_prototypes(103, 30).astype(float)
X_MISSING = np.where(np.arange(30) % 3, X, np.nan)
MODELS = [
    Hopfield("storkey", random_state=0),
    BoltzmannMachine(3, n_iter=20, random_state=0),
    BernoulliRBM(9, n_iter=2, random_state=0),
    GaussianRBM(9, n_iter=2, random_state=0),
    DBN((9, 4), n_iter=2, random_state=0),
]
parametrize_models = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
parametrize_rbms = pytest.mark.parametrize("model", MODELS[2:4], ids=["bernoulli", "gaussian"])


def compute_outputs(model, X=X, X_missing=X_MISSING):
    """Return the output of every inference method that `model` has, by method name."""
    calls = {
        "recall": lambda f: f(X_missing),
        "complete": lambda f: f(X_missing, n_steps=6),
        "sample": lambda f: f(20, method="gibbs", n_steps=6),
        "log_likelihood": lambda f: f(X, "ais", n_chains=9, n_steps=6),
    } | dict.fromkeys(["energy", "transform", "reconstruct", "free_energy"], lambda f: f(X))
    return {name: call(getattr(model, name)) for name, call in calls.items() if hasattr(model, name)}


class BinarizingMixin:
    """Threshold the finite real inputs of scikit-learn's checks. NaN and infinity must still be rejected."""

    def _validate_features(self, X, **options):
        X = (
            super()
            ._validate_features(X, **options)
            .astype(np.float32 if getattr(X, "dtype", None) == np.float32 else float)
        )
        values = X.data if sparse.issparse(X) else X
        values[...] = np.where(np.isfinite(values), values > 0.5, values)
        return X


class BinaryHopfield(BinarizingMixin, Hopfield):
    pass


class BinaryMachine(BinarizingMixin, BoltzmannMachine):
    pass


class BinaryRBM(BinarizingMixin, BernoulliRBM):
    pass


class BinaryDBN(BinarizingMixin, DBN):
    pass


@parametrize_with_checks(
    [
        BinaryHopfield(),
        BinaryMachine(1, n_iter=3),
        BinaryRBM(5, n_iter=2),
        BinaryDBN((4, 3), n_iter=2),
        GaussianRBM(4, n_iter=2),
        DBN((4, 3), visible="gaussian", n_iter=2),
    ]
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


def test_bernoulli_rbm_matches_sklearn_interface():
    sklearn_rbm, netlet_rbm = neural_network.BernoulliRBM(), BernoulliRBM()
    assert sklearn_rbm.get_params().items() <= netlet_rbm.get_params().items()
    sklearn_rbm, netlet_rbm = (
        model.set_params(n_components=6, n_iter=1).fit(X.astype("f4")) for model in (sklearn_rbm, netlet_rbm)
    )
    for name in "components_", "intercept_hidden_", "intercept_visible_", "h_samples_":
        actual, expected = getattr(netlet_rbm, name), getattr(sklearn_rbm, name)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        actual[:] = expected
    np.testing.assert_allclose(netlet_rbm.transform(X), sklearn_rbm.transform(X), atol=1e-12)
    np.testing.assert_allclose(netlet_rbm.free_energy(X), sklearn_rbm._free_energy(X), atol=1e-12)
    assert netlet_rbm.get_feature_names_out().tolist() == sklearn_rbm.get_feature_names_out().tolist()


@parametrize_models
def test_saved_and_pickled_models_give_same_outputs(model, tmp_path):
    model = clone(model).fit(X)
    model.save(tmp_path / "model")
    for copy in netlet.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_equal(compute_outputs(copy), compute_outputs(model))


@parametrize_models
def test_load_rejects_invalid_arrays(model, tmp_path):
    settings, arrays = clone(model).fit(X).get_state()
    for name, array in arrays.items():
        for invalid_array in array[..., :-1], array[None], array * np.nan:
            store.write(tmp_path / "model", model._kind, settings, arrays | {name: invalid_array})
            with pytest.raises(netlet.ModelFileError):
                netlet.load(tmp_path / "model")


@parametrize_rbms
def test_partial_fit_resumes_after_loading(model, tmp_path):
    model = clone(model).partial_fit(X[:3]).partial_fit(X)
    model.save(tmp_path / "model")
    before, loaded = model.score(X), netlet.load(tmp_path / "model")
    for _ in range(20):
        model.partial_fit(X)
        loaded.partial_fit(X)
    np.testing.assert_array_equal(loaded.components_, model.components_)
    assert model.score(X) > before + 1


@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        BernoulliRBM(70, n_iter=1, sparsity=0.1, weight_decay=0.01, random_state=0),
        BernoulliRBM(70, n_iter=1, persistent=False, n_gibbs_steps=2, random_state=0),
        GaussianRBM(70, n_iter=1, random_state=0),
    ],
)
def test_results_are_identical_for_any_thread_count(model, monkeypatch):
    for limit in "_MIN_THREAD_FLOPS_PER_PASS", "_MIN_THREAD_FLOPS_PER_RUN":
        monkeypatch.setattr(program, limit, 1)
    wide = np.tile(X[:23], 20 if getattr(model, "n_components", 0) == 70 else 1)
    X_missing = np.where(np.arange(wide.shape[1]) % 3, wide, np.nan)
    one, *others = (
        compute_outputs(clone(model).set_params(n_jobs=n).fit(wide), wide, X_missing) for n in (1, 3, 5)
    )
    np.testing.assert_equal(others, [one, one])


@pytest.mark.parametrize("model", [BernoulliRBM(70, n_iter=1, random_state=0), *MODELS[2:]])
def test_model_does_not_depend_on_input_dtype_or_layout(model):
    wide = np.tile(X, 20)
    halves = sparse.csr_array(wide / 2)
    doubled = sparse.csr_array(
        (halves.data.repeat(2), halves.indices.repeat(2), halves.indptr * 2), wide.shape
    )
    variants = [
        wide > 0,
        wide.astype("u1"),
        wide.astype(int),
        np.asfortranarray(wide),
        wide[::-1].copy()[::-1],
    ]
    expected = clone(model).fit(wide).transform(wide)
    for variant in *variants, sparse.csc_matrix(wide > 0), doubled:
        np.testing.assert_allclose(clone(model).fit(variant).transform(variant), expected, atol=1e-4)
    assert not doubled.has_canonical_format


@parametrize_models
def test_invalid_input_error_suggests_fix_and_keeps_previous_model(model):
    with pytest.raises(NotFittedError):
        compute_outputs(clone(model))
    model = clone(model).fit(X)
    before, is_gaussian = compute_outputs(model), isinstance(model, GaussianRBM)
    with pytest.raises(InputError, match="finite" if is_gaussian else r"255.* in row 0, column.*threshold"):
        model.fit(X[:, :20] * (1e200 if is_gaussian else 255))
    np.testing.assert_equal(compute_outputs(model), before)


@parametrize_rbms
def test_gibbs_accepts_one_vector(model):
    one, other = (clone(model).fit(X) for _ in range(2))
    np.testing.assert_array_equal(one.gibbs(X[0]), other.gibbs(X[:1])[0], strict=True)


def test_dbn_error_for_real_values_suggests_gaussian_visible_units():
    with pytest.raises(InputError, match="visible='gaussian'"):
        DBN((4, 2)).fit(X * 3)


def test_invalid_sparse_input_is_rejected():
    rows = sparse.csr_array(X)
    with pytest.raises(InputError, match=r"2\.0 in row 0"):
        BernoulliRBM().fit(rows * 2)
    rows.indices[5] = 30
    with pytest.raises(InputError, match="malformed"):
        BernoulliRBM().fit(rows)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Hopfield("oja"), "rule must be one of"),
        (BoltzmannMachine(-1), "n_hidden"),
        (BoltzmannMachine(method="exact"), "limit is 25"),
        (BoltzmannMachine(connections=np.eye(3)), "connections"),
        (BernoulliRBM(0), "n_components"),
        (BernoulliRBM(learning_rate=0), "learning_rate"),
        (BernoulliRBM(weight_decay=-1), "weight_decay"),
        (BernoulliRBM(persistent=False, n_temperatures=2), "only persistent"),
        (GaussianRBM(sparsity=1), "sparsity"),
        (DBN(()), "hidden_layer_sizes must be .* non-empty"),
        (DBN((4, 2.5)), "size"),
        (DBN(visible="poisson"), "visible"),
    ],
)
def test_invalid_parameter_is_reported_before_fitting(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(X)
    assert not hasattr(model, "n_features_in_")


@parametrize_rbms
def test_assigned_array_of_wrong_shape_is_rejected(model):
    model = clone(model).fit(X)
    model.components_ = model.components_[:4]
    with pytest.raises(InputError, match="intercept_hidden_ must be a numeric array of shape"):
        model.transform(X)


@parametrize_rbms
def test_divergence_keeps_previous_model(model):
    model = clone(model).fit(X)
    before = compute_outputs(model)
    with pytest.raises(netlet.DivergenceError, match="lower the learning rate"):
        model.set_params(learning_rate=1e10, weight_decay=1).partial_fit(X)
    np.testing.assert_equal(compute_outputs(model), before)


@pytest.mark.parametrize("model", MODELS[1:])
def test_keyboard_interrupt_keeps_usable_model(model, monkeypatch):
    def interrupt_training(self, pass_count, *arguments):
        run(self, 3, *arguments)
        if self.cursor.shuffle:  # training has begun
            raise KeyboardInterrupt

    model, run = clone(model), program.EnergyProgram.run
    with monkeypatch.context() as patch:
        patch.setattr(program.EnergyProgram, "run", interrupt_training)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X)
    assert all(np.isfinite(output).all() for output in compute_outputs(model).values())


@parametrize_models
def test_verbose_shows_progress_bar(model, capsys):
    clone(model).fit(X)
    assert capsys.readouterr() == ("", "")
    clone(model).set_params(verbose=1).fit(X)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("class_name", "method"),
    [
        ("Hopfield", "recall"),
        ("Hopfield", "energy"),
        ("BoltzmannMachine", "complete"),
        ("BernoulliRBM", "complete"),
    ],
)
def test_vector_input_returns_single_result(class_name, method):
    model = getattr(netlet, class_name)(random_state=0).fit([[1, 1, 0, 0], [1, 0, 1, 0]])
    probe, call = [1, np.nan, 0, 0], getattr(model, method)
    for actual in call(probe), call(X=np.array(probe)):
        np.testing.assert_array_equal(actual, call([probe])[0], strict=True)
