"""One network of the ensemble during training. It never uses the targets of its holdout rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netlet.data.shards import Shards
from netlet.model_selection.encoded_dataset import EncodedDataset
from netlet.models.table.defaults import MemberConfig
from netlet.models.table.embeddings.layers import TrainableEmbedding
from netlet.models.table.ensemble import build_inference_network, get_dense_specs
from netlet.models.table.feature_selection import FeatureSelector
from netlet.models.table.member_trainer import MemberTrainer
from netlet.models.table.target_transform import TargetTransform
from netlet.network.network import Network
from netlet.utils.typing import Array, BoolArray, FloatArray, IndexArray


@dataclass
class Fold:
    """The rows and the feature selection that all members with the same holdout rows share."""

    index: int
    fold_count: int
    is_training: BoolArray  # (row_count,)
    holdout_rows: IndexArray
    validation_rows: IndexArray  # on which snapshots are compared: the holdout rows, or a sample of them
    validation_weights: FloatArray
    oversampled_count: int  # leading validation rows that were added for their rare target
    selection_rows: IndexArray  # the training rows on which features are tested
    selector: FeatureSelector | None = None
    freezes_gates: bool = False  # trainable gates decay to 0 before a network finds a pure interaction

    def select_features(self, dataset: EncodedDataset, predictions: Array | float = 0.0) -> None:
        """Test the masked features against the residuals of `predictions` on `selection_rows`."""
        if self.selector is not None:
            residuals: Array = dataset.build_target_matrix(self.selection_rows) - predictions
            if not dataset.class_count:  # ranks are robust to outliers
                sorted_values = np.sort(residuals, axis=None)
                residuals = sorted_values.searchsorted(residuals) + sorted_values.searchsorted(
                    residuals, "right"
                )
            self.selector.update_selection(residuals[:, 1:] if dataset.class_count == 2 else residuals)


class Member:
    """A network with its trainer and its weight snapshots. Snapshot 0 gives the baseline prediction."""

    def __init__(
        self,
        dataset: EncodedDataset,
        shards: Shards,
        fold: Fold,
        config: MemberConfig,
        embedding: TrainableEmbedding,
        seed: int,
    ) -> None:
        embedding = replace(embedding, gate_rate_factor=0.0) if fold.freezes_gates else embedding
        self.dataset, self.fold, self.config, self.embedding = dataset, fold, config, embedding
        rows = np.flatnonzero(fold.is_training)
        self.target_transform = TargetTransform.fit(
            dataset.y[rows], dataset.get_training_weights(rows), dataset.class_count, shards.row_count, config
        )
        self.trainer = MemberTrainer(
            shards, fold.index, fold.fold_count, config, embedding, self.target_transform, seed
        )
        self.network, self.weights = self.trainer.network, self.trainer.state.weights
        self.gates = self.trainer.state.parameter_slices[1].get_view(self.weights)[: dataset.X.shape[1]]
        self.gates[:] = 1 if fold.selector is None else fold.selector.is_selected
        self.snapshots = {0: self.weights.copy()}

    def take_snapshot(self, snapshot: int, sample_count: int) -> None:
        """Store the mean of the `sample_count` weight vectors that were summed since the last snapshot."""
        self.snapshots[snapshot] = self.trainer.weight_sum / sample_count
        self.trainer.weight_sum[:] = 0

    def get_state(self) -> dict[str, Any]:
        state, selector = self.trainer.state, self.fold.selector
        return {
            "trainer": self.trainer.get_state(),
            "checkpoints": [
                (snapshot, state.remove_padding(weights)) for snapshot, weights in self.snapshots.items()
            ],
            "selector": selector and (selector.evidence, selector.is_selected),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.trainer.merge_state(state["trainer"])
        self.snapshots = {
            snapshot: self.trainer.state.add_padding(weights) for snapshot, weights in state["checkpoints"]
        }
        if selector := self.fold.selector:
            selector.evidence, selector.is_selected[:] = state["selector"]

    def unmask_features(self, snapshot: int) -> None:
        """Set a nonzero gate for each masked feature that explains the residuals of `snapshot`."""
        selector = self.fold.selector
        if selector is not None and not selector.is_selected.all():
            self.fold.select_features(self.dataset, self.predict(snapshot, self.fold.selection_rows))
            is_masked = self.gates == 0
            self.gates[is_masked & selector.is_selected] = np.median(np.abs(self.gates[~is_masked]))

    def predict(self, snapshot: int, rows: IndexArray) -> Array:
        """Return the outputs of `snapshot` for `rows` of the dataset, in the units of the target."""
        current_weights = self.weights.copy()
        self.weights[:] = self.snapshots[snapshot]
        try:
            outputs = self.network.predict(self.dataset.X[rows])
        finally:
            self.weights[:] = current_weights
        return self.target_transform.invert_outputs(outputs)

    def scale_logits(self, outputs: Array, scales: Array) -> Array:
        """Multiply the logits' distance from the baseline's by each of `scales`.

        The result has shape (len(scales), row_count, class_count), or (1, row_count, 1) for regression.
        """
        if not self.dataset.class_count:
            return outputs[None]
        baseline_logits = self.target_transform.initial_bias.astype(np.float32)[:, None]
        # NumPy is fastest with rows on the last axis.
        logits = np.log(np.ascontiguousarray(outputs.T) + 1e-37)
        logits = (logits - baseline_logits) * scales[:, None, None] + baseline_logits
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True)).transpose(0, 2, 1)

    def export_network(self, snapshot: int, logit_scale: float) -> Network:
        """Return `snapshot` as an inference network, with `logit_scale` folded into its last layer."""
        blocks, initial_bias = (
            self.network.executor.state.parameter_slices,
            self.target_transform.initial_bias,
        )
        coefficients, gates, *hidden_weights, W, b = (
            block.read(self.snapshots[snapshot]) for block in blocks
        )
        output_weights = [W * logit_scale, initial_bias + (b - initial_bias) * logit_scale]
        weights = [self.embedding.compute_table(coefficients, gates), *hidden_weights, *output_weights]
        return build_inference_network(self.embedding.layout, get_dense_specs(self.network), weights)
