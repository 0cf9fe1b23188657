"""File-to-file commands, against scripts that use Polars. All but the start-up case run in this process."""

import io
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import polars as pl
from sklearn import metrics, neural_network, preprocessing

from benchmarks.energy import numpy_models
from benchmarks.surface import forward
from benchmarks.surface.case import SMALL_ROW_COUNT, Case, Comparison, choose_epoch_count, make_blas_variants
from benchmarks.surface.inputs import make_binary_data, make_labeled_data, make_mixed_table
from benchmarks.surface.tables import (
    ENSEMBLE_DIVISOR,
    fit_default_models,
    get_temporary_path,
    render_reference_report,
)
from netlet import BernoulliRBM
from netlet.cli.main import command_group


def run_command(*arguments: object) -> None:
    """Run a netlet command in this process, and discard its output."""
    with redirect_stdout(io.StringIO()):
        command_group.main([*map(str, arguments), "--quiet"], standalone_mode=False)


def build_table_command(command: str, row_count: int) -> Comparison:
    """Compare `command` on a table model with a CatBoost script."""
    X, targets = make_mixed_table(row_count)
    netlet_model, catboost_model, convert = fit_default_models("Classifier")
    data_path = get_temporary_path(f"table{row_count}.csv")
    model_path = get_temporary_path("table.netlet")
    output_path = get_temporary_path("out.csv")
    X.with_columns(y=targets["Classifier"]).write_csv(data_path)
    netlet_model.save(model_path)
    catboost_model.save_model(catboost_path := get_temporary_path("table.cbm"))

    def run_reference() -> None:
        frame = pl.read_csv(data_path)
        X, y = convert(frame.drop("y")), frame["y"].to_numpy()
        if command == "train":
            settings = catboost_model.get_params() | {"iterations": round(1000 / ENSEMBLE_DIVISOR)}
            type(catboost_model)(**settings).fit(X, y).save_model(get_temporary_path("new.cbm"))
            return
        loaded_model = type(catboost_model)().load_model(catboost_path)
        if command == "report":
            render_reference_report(loaded_model, X, y)
            return
        P = loaded_model.predict_proba(X)
        if command == "predict":
            pl.DataFrame(P).with_columns(
                prediction=pl.Series(loaded_model.classes_)[P.argmax(axis=1)]
            ).write_csv(output_path)
        else:
            is_positive = (frame["y"] == "yes").to_numpy()
            metrics.log_loss(is_positive, P), metrics.roc_auc_score(is_positive, P[:, 1])
            metrics.confusion_matrix(is_positive, P[:, 1] > 0.5)

    arguments = {
        "train": [data_path, "--target", "y", "--networks", 1, "--out", get_temporary_path("new.netlet")],
        "predict": [model_path, data_path, "--out", output_path],
        "evaluate": [model_path, data_path, "--target", "y"],
        "report": [model_path, data_path, "--target", "y", "--out", get_temporary_path("page.html")],
    }
    return Comparison(partial(run_command, command, *arguments[command]), {"CatBoost": [run_reference]})


def build_mlp_training(row_count: int) -> Comparison:
    """Compare MLP training. Both fit twice: to 80% of the rows for a score, and then to all rows."""
    X, y = make_labeled_data(row_count, 23, 4, "Polars")
    data_path = get_temporary_path(f"numbers{row_count}.csv")
    epochs = choose_epoch_count(row_count)
    X.with_columns(y="class " + pl.Series(y).cast(pl.String)).write_csv(data_path, float_precision=4)

    def run_reference() -> None:
        frame, train_count = pl.read_csv(data_path), row_count * 4 // 5
        X = preprocessing.scale(frame.drop("y").to_numpy(order="c"))
        y = frame["y"].rank("dense").to_numpy()
        model = neural_network.MLPClassifier(max_iter=epochs, n_iter_no_change=epochs)
        model.fit(X[:train_count].astype(np.float32), y[:train_count]).score(X[train_count:], y[train_count:])
        get_temporary_path("mlp.pickle").write_bytes(pickle.dumps(model.fit(X.astype(np.float32), y)))

    options = "--model", "mlp", "--max-iter", epochs, "--n-iter-no-change", epochs, "--target", "y"
    return Comparison(
        partial(run_command, "train", data_path, *options, "--out", get_temporary_path("new.netlet")),
        {"scikit-learn": make_blas_variants(run_reference)},
    )


def build_rbm_command(command: str, row_count: int) -> Comparison:
    """Compare `netlet sample` or `netlet transform` on an RBM with a NumPy script."""
    X = make_binary_data(row_count, 30)
    data_path = get_temporary_path(f"bits{row_count}.csv")
    model_path = get_temporary_path("rbm.netlet")
    output_path = get_temporary_path("out.csv")
    pl.DataFrame(X.astype(np.uint8)).write_csv(data_path)
    (rbm := BernoulliRBM(12, random_state=0).fit(X[:SMALL_ROW_COUNT])).save(model_path)
    weights = [rbm.components_.T.astype(float), rbm.intercept_hidden_.astype(float)]

    def run_reference() -> None:
        if command == "sample":
            pl.DataFrame(numpy_models.sample_rbm_exactly(rbm, row_count)).write_csv(output_path)
        else:
            pl.DataFrame(
                forward.predict_with_numpy(pl.read_csv(data_path).to_numpy(), weights, ["sigmoid"])
            ).write_csv(output_path)

    input_arguments = ["--rows", row_count] if command == "sample" else [data_path]
    return Comparison(
        partial(run_command, command, model_path, *input_arguments, "--out", output_path),
        {"NumPy": make_blas_variants(run_reference)},
    )


def build_startup(row_count: int) -> Comparison:
    """Compare `netlet predict` in a new process with importing CatBoost."""
    build_table_command("predict", row_count)
    netlet_command = [
        "-m",
        "netlet",
        "predict",
        get_temporary_path("table.netlet"),
        get_temporary_path(f"table{row_count}.csv"),
    ]
    netlet_command, reference_command = (
        partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        for arguments in (netlet_command, ["-c", "import catboost"])
    )
    return Comparison(netlet_command, {"`import catboost`": [reference_command]})


def make_cases() -> Iterator[Case]:
    for command in "train", "predict", "evaluate", "report":
        yield Case(f"netlet {command}", "14 columns", partial(build_table_command, command))
    yield Case("netlet train", "23 columns, `--model mlp`", build_mlp_training)
    for command in "transform", "sample":
        yield Case(f"netlet {command}", "a 30-12 RBM", partial(build_rbm_command, command))
    yield Case("netlet predict", "in a new process", build_startup, (SMALL_ROW_COUNT,), has_target=False)
