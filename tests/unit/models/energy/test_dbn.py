import numpy as np
import pytest
from naive_energy import (
    assert_sampled_from,
    compute_rbm_log_likelihood,
    enumerate_states,
    make_random_bernoulli_rbm,
)
from scipy.special import expit

from benchmarks.energy import data
from netlet import DBN, BernoulliRBM, GaussianRBM


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_sample_matches_ancestral_sampling_from_top_rbm(method):
    dbn = DBN((3, 2), n_iter=0).fit(np.eye(4))
    bottom, top = dbn.rbms_ = [
        make_random_bernoulli_rbm(4, 3, seed=1),
        make_random_bernoulli_rbm(3, 2, seed=2),
    ]
    H, V = enumerate_states(3), enumerate_states(4)
    activation_probabilities = expit(H @ bottom.components_ + bottom.intercept_visible_)[:, None]
    probabilities = np.exp(compute_rbm_log_likelihood(top, H)) @ np.where(
        V, activation_probabilities, 1 - activation_probabilities
    ).prod(axis=2)
    options = {"method": method, "n_steps": 30, "random_state": 0}
    assert_sampled_from(dbn.sample(20_000, **options), probabilities)
    np.testing.assert_allclose(
        dbn.sample(20_000, means=True, **options).mean(axis=0), probabilities @ V, atol=0.01
    )


@pytest.mark.parametrize(
    ("visible", "first_rbm_type", "X"),
    [
        ("bernoulli", BernoulliRBM, data.make_noisy_prototypes(300, 20) * 1.0),
        ("gaussian", GaussianRBM, data.make_clusters(4, 3, 300)),
    ],
)
def test_each_rbm_is_fitted_to_previous_layer_features(visible, first_rbm_type, X):
    dbn, H = DBN((7, 5, 3), visible=visible, n_iter=3, random_state=0).fit(X), X
    assert [type(rbm) for rbm in dbn.rbms_] == [first_rbm_type, BernoulliRBM, BernoulliRBM]
    for rbm, W, b in zip(dbn.rbms_, dbn.coefs_, dbn.intercepts_, strict=True):
        np.testing.assert_allclose(type(rbm)(**rbm.get_params()).fit(H).components_, W.T, atol=0.02)
        H = expit(H @ W + b)
    np.testing.assert_allclose(dbn.transform(X), H, atol=1e-9)
    np.testing.assert_array_equal(dbn.inverse_transform(dbn.transform(X)), dbn.reconstruct(X))


def test_samples_are_close_to_training_prototypes():
    S = (
        DBN((40, 40), random_state=0)
        .fit(data.make_noisy_prototypes(2000))
        .sample(200, means=True, n_steps=200)
        > 0.5
    )
    errors = (S[:, None] != data.make_patterns(6, 60)).mean(axis=2)
    assert np.mean(errors.min(axis=1) < 0.05) > 0.9
    assert len(set(errors.argmin(axis=1))) >= 4
