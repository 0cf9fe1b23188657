"""The loss and the score of an MLP during training."""

import numpy as np
from scipy.special import kl_div

from netlet.errors import InputError
from netlet.models.mlp.model import MLPModel
from netlet.network.builder import MODE_LOSS, MODE_OUTPUTS
from netlet.network.dataset import ArrayDataset
from netlet.network.executor import Executor
from netlet.utils.typing import Array


class Evaluator:
    """Computes the weighted loss and score of the current weights on a fixed dataset."""

    def __init__(
        self,
        model: MLPModel,
        executor: Executor,
        dataset: ArrayDataset,
        weights: Array | None,
        n_jobs: int | None,
    ) -> None:
        assert dataset.T is not None
        rows = slice(None) if dataset.row_indices is None else dataset.row_indices[0]
        self.T = dataset.T[rows].astype(float)
        self.row_weights = np.full(dataset.row_count, 1 / dataset.row_count)  # they sum to 1
        if weights is not None:
            if not (weight_sum := weights[rows].sum()):
                raise InputError("at least one validation row must have a nonzero weight")
            self.row_weights = weights[rows] / weight_sum
            normalized_weights = weights / weight_sum * dataset.row_count
            dataset = dataset._replace(sample_weights=normalized_weights.astype(model.dtype)[:, None])
        self.executor, self.dataset, self.n_jobs = executor, dataset, n_jobs
        self.output_activation = model.architecture.output_activation
        shifted = self.T - self.T[0]  # gives a constant target a variance of exactly 0
        self.target_variances = self._average_rows((shifted - self._average_rows(shifted)) ** 2)

    def _average_rows(self, values: Array) -> Array:
        means: Array = np.einsum("i,i...->...", self.row_weights, values)
        return means

    def evaluate(self) -> tuple[float, Array | None, float]:
        """Return the loss on scaled targets, each output's loss (regression only), and R² or accuracy."""
        (Y,) = self.executor.compute_outputs(MODE_OUTPUTS, self.dataset, self.n_jobs)
        T = self.T
        if self.output_activation in ("softmax", "logistic"):
            if self.output_activation == "softmax":
                is_correct = Y.argmax(axis=1) == T[:, 0]
            else:
                is_correct = ((Y > 0.5) == T).all(axis=1)
            loss = self.executor.run_full_batch(
                self.executor.make_spec(MODE_LOSS, self.dataset, self.n_jobs), self.dataset
            )
            return loss, None, float(self.row_weights[is_correct].sum() / self.row_weights.sum())
        with np.errstate(all="ignore"):
            mse, variances = self._average_rows((Y - T) ** 2), self.target_variances
            r_squared = np.where(variances > 0, 1 - mse / variances, mse == 0).mean()
            is_poisson = self.output_activation == "exp"
            output_losses = self._average_rows(kl_div(T, Y)) if is_poisson else mse / 2
        return float(output_losses.sum()), output_losses, float(r_squared)


def compute_reported_losses(
    model: MLPModel, loss: float, penalty: float, output_losses: Array | None
) -> tuple[float, float]:
    """Return the penalized loss on scaled targets, and the same in the target's units.

    `output_losses` holds each output's contribution to `loss`, which weights the outputs' scale factors.
    """
    is_squared_error, factors = model.architecture.output_activation == "identity", model.target_scaler.factor
    if is_squared_error:
        loss /= len(factors)  # scikit-learn reports the mean over the outputs, but minimizes their sum
    loss_scale = penalty_scale = 1.0
    if model.target_scaler.is_active:
        output_scales = factors ** (-2.0 if is_squared_error else -1.0)
        if len(output_scales) == 1:
            loss_scale = penalty_scale = output_scales.item()
        else:
            weights = output_losses if output_losses is not None and output_losses.any() else None
            loss_scale = float(np.average(output_scales, weights=weights))
            penalty_scale = float(output_scales.mean())
    return loss + penalty, loss * loss_scale + penalty * penalty_scale
