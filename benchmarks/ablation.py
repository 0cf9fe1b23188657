"""Measure the table model's test error on each table's first split, with one component removed at a time."""

import warnings
from dataclasses import replace
from statistics import geometric_mean
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import markdown
from benchmarks.command import Command
from benchmarks.libraries.table_models import prepare_netlet
from benchmarks.tables import read_tables
from netlet.models.table import cross_validation, ensemble_training
from netlet.models.table.defaults import make_member_configs


def _patch_member_configs(member_types: slice = slice(None), **changes: Any) -> Any:
    """Return a patch that keeps only the member types in the slice `member_types` and applies `changes`."""

    def make_modified_configs(row_count: int, column_count: int) -> list[Any]:
        return [
            replace(config, **changes)
            for config in make_member_configs(row_count, column_count)[member_types]
        ]

    return patch.object(ensemble_training, "make_member_configs", make_modified_configs)


ABLATIONS = {
    "Fine member type": [_patch_member_configs(slice(1))],
    "Smooth member type": [_patch_member_configs(slice(1, 2))],
    "Trainable embeddings": [_patch_member_configs(coefficient_rate_factor=0.0)],
    "Cosine basis functions": [_patch_member_configs(cosine_count=0)],
    "Learned gates": [_patch_member_configs(gate_rate_factor=0.0)],
    "Ridge and lasso": [_patch_member_configs(ridge=0.0, lasso=0.0)],
    "Label smoothing, log link": [_patch_member_configs(label_smoothing=0.0, min_log_link_skewness=np.inf)],
    "Weight averaging": [patch.object(cross_validation, "WEIGHT_SAMPLE_COUNT", 1)],
    "Logit scaling": [
        *(
            patch.object(module, "LOGIT_SCALES", np.ones(1, np.float32))
            for module in (ensemble_training, cross_validation)
        ),
        patch.object(ensemble_training, "ENSEMBLE_LOGIT_SCALE", 1.0),
    ],
}


def main(command: Command) -> None:
    options = command.add_tables().parse_arguments()
    warnings.simplefilter("ignore", UserWarning)
    tables = list(read_tables(options.directory, options.tables))

    def compute_errors() -> np.ndarray:
        return np.array(
            [table.score_split(prepare_netlet, 0, *table.make_splits()[0]).error for table in tables]
        )

    full_model_errors = compute_errors()
    markdown.print_header(
        "Error ratio to the full model", "Removed", "Geometric mean", *(table.name for table in tables)
    )
    for component, patches in ABLATIONS.items():
        for patcher in patches:
            patcher.start()
        ratios = compute_errors() / full_model_errors
        patch.stopall()
        markdown.print_row(component, *(f"{ratio:.3f}" for ratio in (geometric_mean(ratios), *ratios)))
