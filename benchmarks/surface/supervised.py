"""Benchmark cases for the MLPs and the perceptron, which replace scikit-learn's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn import linear_model, neural_network

import netlet
from benchmarks.surface import forward
from benchmarks.surface.case import SMALL_ROW_COUNT, Case, Comparison, choose_epoch_count, make_blas_variants
from benchmarks.surface.inputs import make_labeled_data
from benchmarks.surface.networks import count_dense_flops, make_dense_references, make_dense_task
from benchmarks.timing import THREAD_COUNTS
from benchmarks.workloads import Workload


def _create_mlps(workload: Workload, **settings: Any) -> list[Any]:
    """Return netlet's and scikit-learn's MLP for `workload`."""
    name = "MLPRegressor" if workload.sizes[-1] == 1 else "MLPClassifier"
    settings |= {
        "hidden_layer_sizes": workload.sizes[1:-1],
        "batch_size": workload.batch_size,
        "random_state": 0,
    }
    return [getattr(library, name)(**settings) for library in (netlet, neural_network)]


def build_mlp_fit(shape: str, input_format: str, row_count: int) -> Comparison:
    workload = Workload.parse(shape)
    epochs = choose_epoch_count(row_count)
    netlet_model, sklearn_model = _create_mlps(workload, max_iter=epochs, n_iter_no_change=epochs)
    if input_format == "sparse":
        X, y = make_labeled_data(row_count, workload.sizes[0], workload.sizes[-1], input_format)
        return Comparison(
            partial(netlet_model.fit, X, y),
            {"scikit-learn": make_blas_variants(partial(sklearn_model.fit, X, y))},
        )
    X, task = make_dense_task(shape, input_format, row_count)
    references = make_dense_references(task, epochs) | {
        "scikit-learn": make_blas_variants(partial(sklearn_model.fit, X, task.labels))
    }
    return Comparison(partial(netlet_model.fit, X, task.labels), references, count_dense_flops(task, epochs))


def build_lbfgs_fit(shape: str, row_count: int) -> Comparison:
    X, task = make_dense_task(f"{shape}:{SMALL_ROW_COUNT}", "float64", row_count)
    iteration_count = 20 if row_count <= SMALL_ROW_COUNT else 4
    netlet_model, sklearn_model = _create_mlps(task.workload, solver="lbfgs", max_iter=iteration_count, tol=0)
    references = {"scikit-learn": make_blas_variants(partial(sklearn_model.fit, X, task.labels))}
    return Comparison(partial(netlet_model.fit, X, task.labels), references)


def build_mlp_predict(shape: str, input_format: str, row_count: int) -> Comparison:
    workload = Workload.parse(f"{shape}:{SMALL_ROW_COUNT}")
    X, y = make_labeled_data(row_count, workload.sizes[0], workload.sizes[-1], input_format)
    netlet_model, sklearn_model = (
        model.fit(X[:SMALL_ROW_COUNT], y[:SMALL_ROW_COUNT]) for model in _create_mlps(workload, max_iter=1)
    )
    sklearn_model.coefs_ = netlet_model.coefs_
    sklearn_model.intercepts_ = netlet_model.intercepts_
    method = "predict" if workload.sizes[-1] == 1 else "predict_proba"
    activations = [*["relu"] * (len(netlet_model.coefs_) - 1), netlet_model.out_activation_]
    references = forward.make_reference_calls(X, netlet_model.coefs_, netlet_model.intercepts_, activations)
    # Reading `coefs_` makes a model check for edited weights, so time a model whose weights were not read.
    timed_model = _create_mlps(workload, max_iter=1)[0].fit(X[:SMALL_ROW_COUNT], y[:SMALL_ROW_COUNT])
    references["scikit-learn"] = make_blas_variants(partial(getattr(sklearn_model, method), X))
    return Comparison(partial(getattr(timed_model, method), X), references)


def build_perceptron_fit(
    column_count: int, class_count: int, input_format: str, row_count: int
) -> Comparison:
    X, y = make_labeled_data(row_count, column_count, class_count, input_format)
    settings = {"max_iter": 5, "tol": None}
    variants = [partial(linear_model.Perceptron(n_jobs=n, **settings).fit, X, y) for n in THREAD_COUNTS]
    return Comparison(partial(netlet.Perceptron(**settings).fit, X, y), {"scikit-learn": variants})


def build_perceptron_predict(
    column_count: int, class_count: int, input_format: str, row_count: int
) -> Comparison:
    X, y = make_labeled_data(row_count, column_count, class_count, input_format)
    netlet_model, sklearn_model = (
        library.Perceptron(max_iter=1).fit(X[:SMALL_ROW_COUNT], y[:SMALL_ROW_COUNT])
        for library in (netlet, linear_model)
    )
    sklearn_model.coef_ = netlet_model.coef_.astype(sklearn_model.coef_.dtype)
    sklearn_model.intercept_ = netlet_model.intercept_
    return Comparison(
        partial(netlet_model.predict, X),
        {"scikit-learn": make_blas_variants(partial(sklearn_model.predict, X))},
    )


def make_cases() -> Iterator[Case]:
    for task_name, shape, batch_size, input_format in [
        ("Classifier", "57-100-9", 200, "float32"),
        ("Classifier", "290-100-9", 200, "float64"),
        ("Classifier", "3000-40-4", 200, "sparse"),
        ("Regressor", "19-60-35-1", 100, "pandas"),
    ]:
        yield Case(
            f"MLP{task_name}.fit",
            f"{shape}:{batch_size}, {input_format}",
            partial(build_mlp_fit, f"{shape}:{batch_size}", input_format),
        )
        yield Case(
            f"MLP{task_name}.predict",
            f"{shape}, {input_format}",
            partial(build_mlp_predict, shape, input_format),
            has_same_output=True,
        )
    for task_name, shape in ("Classifier", "57-100-9"), ("Regressor", "19-35-1"):
        yield Case(f"MLP{task_name}.fit", f"{shape}, L-BFGS", partial(build_lbfgs_fit, shape))
    for dataset_spec in (
        (35, 2, "float64"),
        (90, 7, "float32"),
        (35, 3, "pandas"),
        (3000, 2, "sparse"),
        (3000, 6, "sparse"),
    ):
        title = "{} columns, {} classes, {}".format(*dataset_spec)
        yield Case("Perceptron.fit", title, partial(build_perceptron_fit, *dataset_spec))
        yield Case(
            "Perceptron.predict",
            title,
            partial(build_perceptron_predict, *dataset_spec),
            has_same_output=True,
        )
