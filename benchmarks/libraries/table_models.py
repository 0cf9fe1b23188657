"""Table estimators with default parameters: netlet's, RealMLP and CatBoost, which are imported on use."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

import netlet
from benchmarks.timing import CORE_COUNT

ISO_DATE_PATTERN = r"^\d{4}-\d\d-\d\d"

PreparedEstimator = tuple[Any, Callable[[pl.DataFrame], Any]]
"""An unfitted estimator, and a function that converts a frame to its input. Only `fit` is timed."""


def prepare_netlet(X: pl.DataFrame, is_classification: bool, seed: int) -> PreparedEstimator:
    """Return netlet's estimator, which takes the frame unchanged."""
    estimator = netlet.TabularClassifier if is_classification else netlet.TabularRegressor
    return estimator(random_state=seed), lambda frame: frame


def prepare_realmlp(X: pl.DataFrame, is_classification: bool, seed: int) -> PreparedEstimator:
    """Return RealMLP-TD. It rejects missing numbers, so they get the training median and an indicator."""
    import torch

    # pytabkit 1.8 decorates its functions with `torch.jit.script`, which PyTorch has removed.
    vars(torch.jit).setdefault("script", lambda function: function)
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    expand_dates = _make_date_expander(X)
    numeric_columns = [column for column in expand_dates(X) if column.dtype.is_numeric()]
    imputed = [pl.col(column.name).fill_null(column.median()) for column in numeric_columns]
    indicators = [
        pl.col(column.name).is_null().cast(pl.Int8).name.suffix(" is missing")
        for column in numeric_columns
        if column.has_nulls()
    ]
    estimator = RealMLP_TD_Classifier if is_classification else RealMLP_TD_Regressor
    model = estimator(device="cpu", n_threads=CORE_COUNT, random_state=seed, verbosity=0)
    return model, lambda frame: _to_pandas(expand_dates(frame).with_columns(*imputed, *indicators))


def prepare_catboost(X: pl.DataFrame, is_classification: bool, seed: int) -> PreparedEstimator:
    """Return CatBoost, with text columns as categories and dates as numeric features."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    expand_dates = _make_date_expander(X)
    categories = [column.name for column in expand_dates(X) if not column.dtype.is_numeric()]
    model = (CatBoostClassifier if is_classification else CatBoostRegressor)(
        cat_features=categories,
        thread_count=CORE_COUNT,
        random_seed=seed,
        verbose=False,
        allow_writing_files=False,
    )
    return model, lambda frame: _to_pandas(expand_dates(frame))


def _make_date_expander(X: pl.DataFrame) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """Return a function that replaces each ISO date column of `X` by day number, month, weekday and hour."""
    date_columns = [
        column.name
        for column in X
        if column.dtype == pl.String and column.count() and column.str.contains(ISO_DATE_PATTERN).all()
    ]
    features = []
    for name in date_columns:
        date = pl.col(name).str.to_datetime().dt
        parts = {
            "day": date.epoch("d"),
            "month": date.month(),
            "weekday": date.weekday(),
            "hour": date.hour(),
        }
        features += [expression.alias(f"{name} {part}") for part, expression in parts.items()]
    return lambda frame: frame.with_columns(features).drop(date_columns)


def _to_pandas(frame: pl.DataFrame) -> Any:
    """Convert numeric columns to float64 and all others to categories, in which missing is a category."""
    import pandas as pd

    def convert_column(column: pl.Series) -> Any:
        if column.dtype.is_numeric():
            return column.to_numpy().astype(np.float64)
        strings = column.cast(pl.String).fill_null("(missing)")
        categories = strings.unique().sort()
        return pd.Categorical.from_codes(
            strings.cast(pl.Enum(categories)).to_physical().to_numpy(), categories.to_list()
        )

    return pd.DataFrame({column.name: convert_column(column) for column in frame})


TIMED_REFERENCES = {"realmlp_td": prepare_realmlp, "catboost": prepare_catboost}
