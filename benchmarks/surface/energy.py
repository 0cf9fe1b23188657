"""Benchmark cases for the energy models."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import neural_network

from benchmarks.energy import numpy_models
from benchmarks.energy.data import flip_bits, make_patterns
from benchmarks.surface import forward
from benchmarks.surface.case import SMALL_ROW_COUNT, Case, Comparison, choose_epoch_count, make_blas_variants
from benchmarks.surface.inputs import FORMAT_CONVERTERS, make_binary_data, make_labeled_data
from netlet import DBN, BernoulliRBM, BoltzmannMachine, GaussianRBM, Hopfield
from netlet.models.energy.boltzmann import MAX_REPEATED_ENUMERATION_SIZE

HOPFIELD_UNIT_COUNT = 120
VISIBLE_COUNT, GAUSSIAN_VISIBLE_COUNT = 170, 140
HIDDEN_COUNT, TOP_HIDDEN_COUNT = 90, 50
NUMPY_FUNCTIONS: dict[str, Any] = {  # by learning rule or method name
    "hebb": numpy_models.compute_hebb_weights,
    "storkey": numpy_models.compute_storkey_weights,
    "projection": numpy_models.compute_projection_weights,
    "recall": numpy_models.recall_patterns,
    "energy": numpy_models.compute_energy,
    "complete": numpy_models.complete_rows,
    "log_likelihood": numpy_models.compute_log_likelihood,
}
GIBBS_STEP_COUNT = 5  # per sample; 200 at SMALL_ROW_COUNT


def _compare_with_numpy(netlet_call: Any, numpy_call: Any) -> Comparison:
    return Comparison(netlet_call, {"NumPy": make_blas_variants(numpy_call)})


def _choose_step_count(row_count: int) -> int:
    return 200 if row_count <= SMALL_ROW_COUNT else GIBBS_STEP_COUNT


def build_hopfield_fit(rule: str, unit_count: int, row_count: int) -> Comparison:
    X = make_patterns(row_count, unit_count).astype(np.float32)
    return _compare_with_numpy(partial(Hopfield(rule).fit, X), partial(NUMPY_FUNCTIONS[rule], X))


def build_hopfield_method(method: str, row_count: int) -> Comparison:
    stored_patterns = make_patterns(8, HOPFIELD_UNIT_COUNT)
    net = Hopfield(random_state=0).fit(stored_patterns)
    X = flip_bits(stored_patterns.repeat(row_count // 8, axis=0), 0.15)
    return _compare_with_numpy(
        partial(getattr(net, method), X), partial(NUMPY_FUNCTIONS[method], net.weights_, X)
    )


def build_boltzmann_fit(visible_count: int, hidden_count: int, row_count: int) -> Comparison:
    is_exact = visible_count + hidden_count <= MAX_REPEATED_ENUMERATION_SIZE
    X = make_binary_data(row_count, visible_count)
    model = BoltzmannMachine(hidden_count, n_iter=40 if is_exact else 400, random_state=0)
    numpy_fit = numpy_models.fit_by_enumeration if is_exact else numpy_models.fit_with_tempering
    return _compare_with_numpy(partial(model.fit, X), partial(numpy_fit, X, hidden_count, model.n_iter))


def build_boltzmann_method(method: str, visible_count: int, row_count: int) -> Comparison:
    X = make_binary_data(row_count, visible_count)
    model = BoltzmannMachine(3, n_iter=10, random_state=0).fit(X[:SMALL_ROW_COUNT])
    parameters = model.weights_, model.intercept_
    if method == "sample":
        step_count = 4 * _choose_step_count(row_count)
        return _compare_with_numpy(
            partial(model.sample, row_count, n_steps=step_count),
            partial(numpy_models.sample_boltzmann, *parameters, row_count, step_count),
        )
    if method == "complete":
        X = np.where(np.random.default_rng(0).random(X.shape) < 0.15, np.nan, X)
    return _compare_with_numpy(
        partial(getattr(model, method), X), partial(NUMPY_FUNCTIONS[method], *parameters, X)
    )


def _make_visible_data(cls: type, input_format: str, row_count: int) -> tuple[Any, np.ndarray]:
    """Return the data in `input_format` and as float32. Sparse inputs are wider, with a lower density."""
    if cls is GaussianRBM:
        X = make_labeled_data(row_count, GAUSSIAN_VISIBLE_COUNT, 5, "float32")[0]
    else:
        X = (
            make_binary_data(row_count, 4 * VISIBLE_COUNT, 0.02)
            if input_format == "sparse"
            else make_binary_data(row_count, VISIBLE_COUNT)
        )
    return FORMAT_CONVERTERS[input_format](X), X


def build_rbm_fit(cls: type, batch_size: int, input_format: str, row_count: int) -> Comparison:
    from benchmarks.energy import jax_rbm

    X, X_float32 = _make_visible_data(cls, input_format, row_count)
    epochs = choose_epoch_count(row_count)
    settings = {"batch_size": batch_size, "n_iter": epochs, "random_state": 0}
    if cls is DBN:
        model = DBN((HIDDEN_COUNT, TOP_HIDDEN_COUNT), n_gibbs_steps=1, **settings)
        sizes = (X_float32.shape[1], HIDDEN_COUNT, TOP_HIDDEN_COUNT)
        variants = jax_rbm.make_dbn_variants(X_float32, sizes[1:], batch_size)
    else:
        model = cls(HIDDEN_COUNT, **settings)
        sizes = (X_float32.shape[1], HIDDEN_COUNT)
        variants = (
            jax_rbm.make_bernoulli_variants if cls is BernoulliRBM else jax_rbm.make_gaussian_variants
        )(X_float32, HIDDEN_COUNT, batch_size)
    references = {"JAX": [partial(variant, epochs) for variant in variants]}
    flops = 10 * np.dot(sizes[:-1], sizes[1:]) * row_count * epochs  # five products; netlet may skip zeros
    return Comparison(partial(model.fit, X), references, float(flops) * (cls is GaussianRBM))


def _fit_rbms(cls: type, X: Any) -> tuple[Any, list[Any]]:
    """Return a briefly trained model and the list of its RBMs."""
    model = cls(
        (HIDDEN_COUNT, TOP_HIDDEN_COUNT) if cls is DBN else HIDDEN_COUNT, n_iter=5, random_state=0
    ).fit(X[:SMALL_ROW_COUNT])
    return model, getattr(model, "rbms_", [model])


def build_rbm_transform(cls: type, input_format: str, row_count: int) -> Comparison:
    X = _make_visible_data(cls, input_format, row_count)[0]
    model, rbms = _fit_rbms(cls, X)
    layers = [rbm.components_.T for rbm in rbms], [rbm.intercept_hidden_ for rbm in rbms]
    return Comparison(
        partial(model.transform, X), forward.make_reference_calls(X, *layers, ["sigmoid"] * len(rbms))
    )


def build_rbm_sample(cls: type, row_count: int) -> Comparison:
    model, rbms = _fit_rbms(cls, _make_visible_data(cls, "float32", SMALL_ROW_COUNT)[0])
    step_count = _choose_step_count(row_count)
    return _compare_with_numpy(
        partial(model.sample, row_count, n_steps=step_count),
        partial(numpy_models.sample_rbm_stack, rbms, row_count, step_count),
    )


def build_rbm_method(method: str, row_count: int) -> Comparison:
    X = make_binary_data(row_count, VISIBLE_COUNT)
    netlet_rbm, sklearn_rbm = (
        cls(HIDDEN_COUNT, n_iter=1).fit(X[:SMALL_ROW_COUNT])
        for cls in (BernoulliRBM, neural_network.BernoulliRBM)
    )
    return Comparison(
        partial(getattr(netlet_rbm, method), X),
        {"scikit-learn": make_blas_variants(partial(getattr(sklearn_rbm, method), X))},
    )


def make_cases() -> Iterator[Case]:
    yield Case(
        "Hopfield.fit",
        f"{HOPFIELD_UNIT_COUNT} units, Hebb's rule",
        partial(build_hopfield_fit, "hebb", HOPFIELD_UNIT_COUNT),
    )
    for rule in "storkey", "projection":  # their capacity is about one pattern per unit
        yield Case(
            "Hopfield.fit", f"700 units, {rule}", partial(build_hopfield_fit, rule, 700), (SMALL_ROW_COUNT,)
        )
    for method in "recall", "energy":
        yield Case(
            f"Hopfield.{method}",
            f"{HOPFIELD_UNIT_COUNT} units",
            partial(build_hopfield_method, method),
            has_same_output=method == "energy",
        )
    yield Case("BoltzmannMachine.fit", "9 + 4 units, exact", partial(build_boltzmann_fit, 9, 4))
    yield Case("BoltzmannMachine.fit", "26 + 7 units, chains", partial(build_boltzmann_fit, 26, 7))
    for method, visible_count in ("sample", 26), ("complete", 9), ("log_likelihood", 13):
        build = partial(build_boltzmann_method, method, visible_count)
        yield Case(
            f"BoltzmannMachine.{method}",
            f"{visible_count} + 3 units",
            build,
            has_same_output=method != "sample",
        )
    for cls, shape, batch_size, input_format in [
        (BernoulliRBM, f"{VISIBLE_COUNT}-{HIDDEN_COUNT}", 10, "float32"),
        (BernoulliRBM, f"{VISIBLE_COUNT}-{HIDDEN_COUNT}", 100, "pandas"),
        (BernoulliRBM, f"{4 * VISIBLE_COUNT}-{HIDDEN_COUNT}", 40, "sparse"),
        (GaussianRBM, f"{GAUSSIAN_VISIBLE_COUNT}-{HIDDEN_COUNT}", 25, "float64"),
        (DBN, f"{VISIBLE_COUNT}-{HIDDEN_COUNT}-{TOP_HIDDEN_COUNT}", 20, "float32"),
    ]:
        yield Case(
            f"{cls.__name__}.fit",
            f"{shape}:{batch_size}, {input_format}",
            partial(build_rbm_fit, cls, batch_size, input_format),
        )
        yield Case(
            f"{cls.__name__}.transform",
            f"{shape}, {input_format}",
            partial(build_rbm_transform, cls, input_format),
            has_same_output=True,
        )
        if batch_size < 40:
            yield Case(f"{cls.__name__}.sample", shape, partial(build_rbm_sample, cls))
    for method in "gibbs", "score_samples":
        yield Case(
            f"BernoulliRBM.{method}",
            f"{VISIBLE_COUNT}-{HIDDEN_COUNT}, float32",
            partial(build_rbm_method, method),
        )
