"""Benchmark cases for the table models, the HTML report and model files."""

import io
import pickle
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import netlet
from benchmarks.libraries.table_models import prepare_catboost
from benchmarks.surface.case import SMALL_ROW_COUNT, Case, Comparison
from benchmarks.surface.inputs import make_labeled_data, make_mixed_table

ENSEMBLE_DIVISOR = (
    6  # both libraries train 1/6 of their default ensemble: one network per member type, 167 trees
)
TRAINING_ROW_COUNT = 2000  # of the models in the prediction cases

_get_temporary_directory = cache(TemporaryDirectory)


def get_temporary_path(name: str) -> Path:
    """Return the path of `name` in a temporary directory that exists until the process exits."""
    return Path(_get_temporary_directory().name, name)


def build_table_fit(task: str, row_count: int) -> Comparison:
    X, targets = make_mixed_table(row_count)
    # A fixed seed keeps the best-of-N timing from selecting the run that stops earliest.
    netlet_model = getattr(netlet, f"Tabular{task}")(n_networks=1, random_state=0)
    reference_model, convert = prepare_catboost(X, task == "Classifier", 0)
    reference_model.set_params(iterations=round(1000 / ENSEMBLE_DIVISOR))
    return Comparison(
        partial(netlet_model.fit, X, targets[task]),
        {"CatBoost": [partial(reference_model.fit, convert(X), targets[task])]},
    )


@cache
def fit_default_models(task: str) -> tuple[Any, Any, Any]:
    """Return netlet's and CatBoost's fitted default models, and CatBoost's input converter."""
    X, targets = make_mixed_table(TRAINING_ROW_COUNT)
    reference_model, convert = prepare_catboost(X, task == "Classifier", 0)
    netlet_model = getattr(netlet, f"Tabular{task}")(random_state=0).fit(X, targets[task])
    return netlet_model, reference_model.fit(convert(X), targets[task]), convert


def build_table_predict(task: str, input_format: str, row_count: int) -> Comparison:
    netlet_model, reference_model, convert = fit_default_models(task)
    X = make_mixed_table(row_count)[0]
    frame = convert(X)
    return Comparison(
        partial(netlet_model.predict, frame if input_format == "pandas" else X),
        {"CatBoost": [partial(reference_model.predict, frame)]},
    )


def render_reference_report(model: Any, X: Any, y: np.ndarray) -> None:
    """Draw the figures of netlet's report with scikit-learn's tools, using the same sample sizes."""
    from matplotlib.figure import Figure
    from sklearn import calibration, inspection, metrics

    def render_figure(plot: Any) -> None:
        plot(ax=(figure := Figure()).subplots())
        figure.savefig(io.StringIO(), format="svg")

    probabilities = model.predict_proba(X)[:, 1]
    metrics.roc_auc_score(y, probabilities)
    render_figure(partial(metrics.ConfusionMatrixDisplay.from_predictions, y == "yes", probabilities > 0.5))
    render_figure(partial(calibration.CalibrationDisplay.from_predictions, y == "yes", probabilities))
    importances = inspection.permutation_importance(
        model, X[:4000], y[:4000], scoring="neg_log_loss", n_repeats=3
    )
    render_figure(lambda ax: ax.barh(X.columns, importances.importances_mean))
    for name in [
        name for name in X.columns[np.argsort(-importances.importances_mean)] if name.startswith("x")
    ][:5]:
        grid = np.nanquantile(X[name], np.linspace(0.02, 0.98, 20))
        grid_rows = X[:500].iloc[np.tile(np.arange(min(len(X), 500)), len(grid))]
        means = model.predict_proba(grid_rows.assign(**{name: grid.repeat(len(grid_rows) // len(grid))}))[
            :, 1
        ]
        render_figure(
            lambda ax, grid=grid, means=means: ax.plot(grid, means.reshape(len(grid), -1).mean(axis=1))
        )


def build_file_operation(action: str, model_type: str, row_count: int) -> Comparison:
    """Compare saving, loading or exporting a model with CatBoost or, for scikit-learn's MLP, with pickle."""
    netlet_path = get_temporary_path(f"{model_type}.netlet")
    reference_path = get_temporary_path(f"{model_type}.other")
    if model_type == "table":
        netlet_model, reference_model, _ = fit_default_models("Classifier")
        library = "CatBoost"
        save = partial(reference_model.save_model, reference_path)
        load = partial(type(reference_model)().load_model, reference_path)
    else:
        from sklearn.neural_network import MLPClassifier

        X, y = make_labeled_data(row_count, 290, 9, "float32")
        netlet_model, reference_model = (
            cls((700, 300), max_iter=1).fit(X, y) for cls in (netlet.MLPClassifier, MLPClassifier)
        )
        library = "pickle"

        def save() -> object:
            return reference_path.write_bytes(pickle.dumps(reference_model))

        def load() -> object:
            return pickle.loads(reference_path.read_bytes())

    netlet_model.save(netlet_path)
    save()
    calls = {
        "save": partial(netlet_model.save, netlet_path),
        "export_onnx": partial(netlet.export_onnx, netlet_model, get_temporary_path("m.onnx")),
    }
    return Comparison(
        calls.get(action, partial(netlet.load, netlet_path)), {library: [load if action == "load" else save]}
    )


def make_cases() -> Iterator[Case]:
    for task, input_format in ("Classifier", "Polars"), ("Regressor", "pandas"):
        yield Case(f"Tabular{task}.fit", "14 columns, Polars", partial(build_table_fit, task))
        yield Case(
            f"Tabular{task}.predict",
            f"14 columns, {input_format}",
            partial(build_table_predict, task, input_format),
        )
    for action in "save", "load", "export_onnx":
        for model_type, title in {"table": "a table model", "mlp": "a 290-700-300-9 MLP"}.items():
            yield Case(
                action,
                title,
                partial(build_file_operation, action, model_type),
                (SMALL_ROW_COUNT,),
                has_target=action == "load",
            )
