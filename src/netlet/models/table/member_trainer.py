"""The picklable part of a member's training, which can run on a worker: the network and its optimizer."""

import math

import numpy as np

from netlet.data.shards import Shard, Shards
from netlet.distributed.shard_trainer import ShardTrainer
from netlet.distributed.strategies import choose_replica_count
from netlet.models.table.defaults import MAX_TRAINING_FLOP_COUNT, MIN_LOCAL_STEP_COUNT, MemberConfig
from netlet.models.table.embeddings.layers import TrainableEmbedding
from netlet.models.table.target_transform import TargetTransform
from netlet.network.dataset import ArrayDataset
from netlet.network.layers.dense import Dense
from netlet.network.layers.dropout import Dropout
from netlet.network.network import Network
from netlet.network.optimizers import Adam
from netlet.utils.typing import Array

BETA2 = 0.95
WARMUP_FRACTION, MAX_WARMUP_STEP_COUNT = 0.05, 50


class MemberTrainer(ShardTrainer):
    """The trainer of the network that holds out `fold`."""

    def __init__(
        self,
        shards: Shards,
        fold: int,
        fold_count: int,
        config: MemberConfig,
        embedding: TrainableEmbedding,
        target_transform: TargetTransform,
        seed: int,
    ) -> None:
        self.constructor_arguments = (shards, fold, fold_count, config, embedding, target_transform, seed)
        self.fold, self.target_transform = fold, target_transform
        hidden_block = [Dense(config.unit_count, config.activation, init="normal"), Dropout(config.dropout)]
        output_layer = Dense(len(target_transform.initial_bias), target_transform.activation, init="zeros")
        layers = [embedding, *hidden_block * config.layer_count, output_layer]
        feature_count = len(embedding.layout.cardinalities)
        self.network = Network(layers, feature_count, target_transform.loss, random_state=seed, n_jobs=1)
        optimizer = Adam(config.learning_rate, beta2=BETA2, weight_decay=config.weight_decay)
        super().__init__(self.network.executor, optimizer, shards, config.batch_size, seed)
        self.state.parameter_slices[-1].write(self.state.weights, target_transform.initial_bias)

        # Even if it exceeds the budget, the networks of all folds together process one epoch of the table.
        max_step_count = max(
            MAX_TRAINING_FLOP_COUNT / self.step_flop_count, shards.row_count / fold_count / config.batch_size
        )
        step_count = min(config.step_count, math.ceil(max_step_count))  # of all replicas together
        max_replica_count = min(shards.replica_count, step_count // MIN_LOCAL_STEP_COUNT)
        self.replica_count = choose_replica_count(shards.worker_count, fold_count, max_replica_count)
        self.planned_step_count = math.ceil(step_count / self.replica_count)
        if (
            shards.shard_count > self.replica_count
        ):  # a schedule of less than one epoch still visits every shard
            epoch_step_count = min(shards.training_row_counts.mean() / config.batch_size, step_count)
            self.steps_per_shard = math.ceil(epoch_step_count / shards.shard_count)

    def select_rows(self, shard: Shard) -> tuple[ArrayDataset, int] | None:
        """Return this fold's training rows in `shard` and their batch size, or None if there are none."""
        rows = np.flatnonzero(shard.training_mask[:, self.fold])
        if not len(rows):
            return None
        dataset = self.network.build_dataset(
            shard.X, self.target_transform.transform_targets(shard.y)
        ).take_rows(rows)
        if shard.weights is not None:
            dataset = dataset._replace(sample_weights=shard.weights.astype(np.float32)[:, None])
        # The batches have nearly equal sizes, because a small last batch would give a noisy gradient.
        return dataset, math.ceil(len(rows) / math.ceil(len(rows) / self.batch_size))


def compute_learning_rates(peak_rate: float, total_steps: int, steps: Array) -> Array:
    """Return the learning rate at each of `steps`: a linear warmup times a linear decay to 0."""
    warmup = np.minimum((steps + 1) / min(WARMUP_FRACTION * total_steps, MAX_WARMUP_STEP_COUNT), 1)
    return np.asarray(peak_rate * warmup * (1 - steps / total_steps))
