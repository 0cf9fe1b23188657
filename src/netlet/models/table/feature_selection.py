"""Bayesian feature selection.

A network overfits to noise features even at a small input scale, so unselected features are masked entirely.
Each feature gets a Bayes factor, and the prior fraction of informative features is estimated from all of
them: if most features are clearly informative, the uncertain ones are selected too. `blending.py` decides by
out-of-fold error whether the selection is used.
"""

from collections.abc import Sequence

import numpy as np

from netlet.kernels.table.histogram import accumulate_histograms
from netlet.models.interactions import BIN_COUNT, score_interactions
from netlet.network.state import allocate_aligned, round_up
from netlet.utils.typing import Array

PARTNER_COUNT = 48  # features whose product with each feature is tested
MAX_OUTPUT_COUNT = 32  # for classification, the most frequent classes
EFFECT_VARIANCES = np.array([4, 16, 64, 256.0])  # prior variances of a true effect's z-score
MIN_POSTERIOR = 0.7  # the probability of being informative above which a feature is selected
STRONG_EVIDENCE = 5.0  # a log Bayes factor that noise does not reach


def bin_features(X: Array, cardinalities: Sequence[int]) -> Array:
    """Return bin indices of shape (feature_count, row_count).

    A numeric feature has a bin for each octile, and one for missing values. A categorical feature uses its
    code modulo `BIN_COUNT`.
    """
    bins = np.empty(X.shape[::-1], np.uint8)
    for feature_bins, values, cardinality in zip(bins, X.T, cardinalities, strict=True):
        is_present = ~np.isnan(values)
        if cardinality:
            feature_bins[:] = np.where(is_present, values, 0) % BIN_COUNT
            continue
        sorted_values = np.sort(values[is_present])
        edges = np.unique(sorted_values)[:-1]
        if len(edges) >= 8:
            edges = sorted_values[len(sorted_values) * np.arange(1, 8) // 8]
        feature_bins[:] = np.where(is_present, np.searchsorted(edges, values), 8)
    return bins


class FeatureSelector:
    """The evidence for each feature in some training rows, and the resulting mask `is_selected`."""

    def __init__(self, bins: Array, cardinalities: Sequence[int]) -> None:
        self.bins, row_count = bins, bins.shape[1]
        self.counts = self._sum_by_bin(np.ones((row_count, 1)))[..., 0]  # (feature_count, BIN_COUNT)
        ranks = self.counts.cumsum(axis=1) - (self.counts + row_count) / 2
        self.normalized_ranks = ranks / np.sqrt(np.sum(ranks**2 * self.counts, axis=1, keepdims=True) + 1e-9)
        self.evidence: Array | None = None  # log Bayes factors
        self.is_selected = np.greater(cardinalities, BIN_COUNT)  # these have too many categories to test
        self.has_pure_interaction = False  # whether two or more features have evidence only in interactions

    def update_selection(self, residuals: Array) -> None:
        """Select the features that explain part of `residuals`, of shape (row_count, output_count).

        The residuals may come from a network that was trained on the same rows, because the features under
        test were masked.
        """
        residuals = residuals - residuals.mean(axis=0)
        norms = np.sqrt(np.square(residuals).sum(axis=0))
        outputs = [k for k in np.argsort(-norms, kind="stable")[:MAX_OUTPUT_COUNT] if norms[k] > 1e-9]
        if not outputs:
            self.is_selected[:] = True
            return
        residuals = residuals[:, outputs] * (len(residuals) ** 0.5 / norms[outputs])
        marginal_evidence = self._compute_marginal_evidence(residuals)
        if self.evidence is None:
            pair_evidence = self._compute_pair_evidence(residuals[:, 0], marginal_evidence)
            evidence = _log_mean_exp([marginal_evidence, pair_evidence])
            self.evidence = self._add_interaction_evidence(evidence, residuals)
            # If no feature has strong evidence, the tests cannot rank them, so all are selected.
            self.is_selected |= (self.evidence == self.evidence.max()) | (
                self.evidence.max() < STRONG_EVIDENCE
            )
        else:
            priorities = np.where(self.is_selected, self.evidence, marginal_evidence)
            evidence = _log_mean_exp(
                [marginal_evidence, self._compute_pair_evidence(residuals[:, 0], priorities)]
            )
            self.evidence = np.where(self.is_selected, self.evidence, evidence)
        self.is_selected |= _compute_posteriors(self.evidence) > MIN_POSTERIOR

    def _compute_marginal_evidence(self, residuals: Array) -> Array:
        """Return each feature's log Bayes factor for unequal bin means or a linear trend in its rank."""
        sums, output_count = self._sum_by_bin(residuals), residuals.shape[1]
        bin_chi_square = np.sum(np.square(sums).sum(axis=2) / np.maximum(self.counts, 1), axis=1)
        trend_chi_square = np.square(np.einsum("cbk,cb->ck", sums, self.normalized_ranks)).sum(axis=1)
        degrees_of_freedom = np.maximum(np.count_nonzero(self.counts, axis=1) - 1, 1) * output_count
        bin_evidence = _compute_log_bayes_factor(bin_chi_square, degrees_of_freedom)
        return _log_mean_exp([bin_evidence, _compute_log_bayes_factor(trend_chi_square, output_count)])

    def _add_interaction_evidence(self, evidence: Array, residuals: Array) -> Array:
        """Return `evidence`, raised for the features of significant interactions."""
        features, is_weak = np.argsort(-evidence, kind="stable"), evidence < STRONG_EVIDENCE
        if not is_weak.all() and (self.is_selected | (_compute_posteriors(evidence) > MIN_POSTERIOR)).all():
            features = features[
                is_weak[features]
            ]  # Nothing will be masked, so only pure interactions matter.
        scores = score_interactions(self.bins, residuals, features)
        self.has_pure_interaction = bool(np.count_nonzero(is_weak & (scores > STRONG_EVIDENCE)) >= 2)
        return np.asarray(np.maximum(evidence, scores))

    def _compute_pair_evidence(self, residuals: Array, priorities: Array) -> Array:
        """Return each feature's log Bayes factor for its product with one of the highest `priorities`."""
        partners = np.argsort(-priorities, kind="stable")[:PARTNER_COUNT]
        products = (
            np.take_along_axis(self.normalized_ranks[partners], self.bins[partners], axis=1) * residuals
        )
        products -= products.mean(axis=1, keepdims=True)
        scores = np.einsum("cbk,cb->ck", self._sum_by_bin(products.T), self.normalized_ranks)
        chi_square = scores**2 / (np.square(products).mean(axis=1) + 1e-30)
        chi_square[partners, np.arange(len(partners))] = 0
        return _log_mean_exp(_compute_log_bayes_factor(chi_square, 1, EFFECT_VARIANCES[2:3]).T)

    def _sum_by_bin(self, values: Array) -> Array:
        """Sum `values` of shape (row_count, k) into an array of shape (feature_count, BIN_COUNT, k)."""
        row_count, k = values.shape
        padded_values = allocate_aligned((row_count, round_up(k, 16)), np.float32)
        sums = allocate_aligned((len(self.bins) * BIN_COUNT, round_up(k, 16)), np.float32)
        padded_values[:, :k] = values
        accumulate_histograms.get_callable("float32", "uint8")(self.bins.T, padded_values, sums, BIN_COUNT)
        return sums[:, :k].reshape(-1, BIN_COUNT, k).astype(float)


def _compute_log_bayes_factor(
    chi_square: Array, degrees_of_freedom: Array | int, effect_variances: Array = EFFECT_VARIANCES
) -> Array:
    """Compare normally distributed effects with no effect, for a sum of squared z-scores."""
    variances = [variance / np.sqrt(degrees_of_freedom) for variance in effect_variances]
    return _log_mean_exp(
        [(chi_square * v / (1 + v) - degrees_of_freedom * np.log1p(v)) / 2 for v in variances]
    )


def _log_mean_exp(log_factors: Array | list[Array]) -> Array:
    """Combine the log Bayes factors of hypotheses with equal priors, along the first axis."""
    logs = np.asarray(log_factors)
    maximum = logs.max(axis=0)
    return np.asarray(maximum + np.log(np.exp(logs - maximum).mean(axis=0)))


def _compute_posteriors(evidence: Array) -> Array:
    """Return each feature's probability of being informative, at the MAP estimate of their fraction."""
    bayes_factors, fractions = np.exp(evidence.clip(-30, 30)), np.linspace(0.01, 0.99, 50)[:, None]
    likelihoods = fractions * bayes_factors + 1 - fractions
    log_prior = 2 * np.log(fractions) + 0.5 * np.log1p(-fractions)  # Beta(3, 1.5) favors large fractions
    best = np.argmax(np.log(likelihoods).sum(axis=1) + log_prior[:, 0])
    return np.asarray(fractions[best] * bayes_factors / likelihoods[best])
