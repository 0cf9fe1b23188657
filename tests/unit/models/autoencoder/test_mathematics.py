"""Compare the autoencoder's kernels and layers with NumPy references."""

import naive
import numpy as np
import pytest
from scipy import stats
from scipy.special import rel_entr

from netlet.kernels.optimizers import GRADIENT, WEIGHTS
from netlet.models.autoencoder.architecture import AutoencoderArchitecture
from netlet.models.autoencoder.config import AutoencoderConfig
from netlet.models.autoencoder.model import AutoencoderModel
from netlet.models.autoencoder.scaler import AutoencoderScaler
from netlet.network.builder import MODE_GRADIENTS, MODE_OUTPUTS, ProgramSpec
from netlet.network.dataset import ArrayDataset
from netlet.network.optimizers import SGD
from netlet.network.stepper import GradientStepper

pytestmark = pytest.mark.every_width


def make_rows(row_count, column_count, is_bounded):
    X = np.random.default_rng(0).random((row_count, column_count))
    return X if is_bounded else 50 + X * np.geomspace(1, 1000, column_count)


def make_model(X, sizes, dtype="float32", code_activation="sigmoid", **options):
    model = AutoencoderModel(
        AutoencoderArchitecture((X.shape[1], *sizes), "tanh", code_activation, **options),
        AutoencoderScaler.from_data(X, "auto", "auto"),
        0,
        dtype,
    )
    rng = np.random.default_rng(1)
    model.network_state.write_buffer(
        WEIGHTS, [rng.normal(0, len(w) ** -0.5, w.shape) for w in model.network_state.read_buffer(WEIGHTS)]
    )
    return model


def compute_objective(model, X, weights):
    """Return the mean loss plus the sparsity penalty."""
    architecture, scaler = model.architecture, model.scaler
    *weights, multipliers = weights
    matrices, biases = ([w for w in weights if w.ndim == n] for n in (2, 1))
    matrices += [W.T for W in reversed(matrices)] if architecture.has_tied_weights else []
    activations = [(X - scaler.center) * scaler.factor]
    for (layer, _), W, b in zip(
        architecture.create_layers(model.network.layers[0].activation), matrices, biases, strict=True
    ):
        activations.append(naive.ACTIVATIONS[layer.activation][0](activations[-1] @ W + b))
    activity, target = activations[architecture.depth].mean(axis=0), architecture.sparsity
    penalty = (rel_entr(target, activity) + rel_entr(1 - target, 1 - activity)).sum()
    loss = naive.compute_row_losses(
        model.loss, "sigmoid", activations[-1], X if scaler.is_bounded else activations[0]
    ).mean()
    return loss + architecture.sparsity_weight * (penalty + multipliers @ activity)


def compute_gradients(model, X, thread_count=1):
    model.network.executor.run_full_batch(
        ProgramSpec(MODE_GRADIENTS, min(len(X), 1024), thread_count, training=True), ArrayDataset(X)
    )
    return model.network_state.read_buffer(GRADIENT)


@pytest.mark.parametrize("is_bounded", [True, False])
@pytest.mark.parametrize("sparsity", [0.0, 0.1])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("sizes", [(5, 3), (7, 70), (67, 35, 2)])
def test_gradients_match_finite_differences(sizes, tied, sparsity, is_bounded):
    X = make_rows(13, sizes[0], is_bounded)
    model = make_model(
        X, sizes[1:], "float64", has_tied_weights=tied, sparsity=sparsity, sparsity_weight=20 * sparsity
    )
    weights, rng = model.network_state.read_buffer(WEIGHTS), np.random.default_rng(2)
    for index, gradient in enumerate(compute_gradients(model, X)[:-1]):
        direction = rng.normal(size=gradient.shape)
        upper_loss, lower_loss = (
            compute_objective(
                model, X, [w + step * direction if k == index else w for k, w in enumerate(weights)]
            )
            for step in (1e-6, -1e-6)
        )
        assert (gradient * direction).sum() == pytest.approx(
            (upper_loss - lower_loss) / 2e-6, rel=1e-5, abs=1e-7
        )


@pytest.mark.parametrize("row_count", [20, 1500], ids=["one pass", "several passes"])
def test_sgd_step_follows_gradient_and_keeps_padding_zero(row_count):
    X = make_rows(row_count, 21, True)
    model = make_model(X, (37, 5), has_tied_weights=True)
    network_state, before = model.network_state, model.network_state.read_buffer(WEIGHTS)
    expected = [w - 0.5 * g for w, g in zip(before, compute_gradients(model, X), strict=True)]
    GradientStepper(model.network.executor, ArrayDataset(X), SGD(0.5), row_count, 1, False, 0, 1).run_until(
        1, np.full((1, 1), 0.5)
    )
    naive.assert_all_close(after := network_state.read_buffer(WEIGHTS), expected, 1e-5)
    assert np.count_nonzero(network_state.weights) == sum(map(np.count_nonzero, after))
    assert compute_objective(model, X, after) < compute_objective(model, X, before)


def test_tied_gradients_accumulate_over_passes():
    X = make_rows(750, 21, True)
    model = make_model(X, (37, 5), has_tied_weights=True)
    naive.assert_all_close(compute_gradients(model, np.vstack([X, X])), compute_gradients(model, X), 1e-5)


@pytest.mark.parametrize(
    "options", [{"noise": 0.3, "tied_weights": True}, {"noise": 0.3, "noise_kind": "gaussian"}]
)
@pytest.mark.parametrize("batch_size", [16, 200])
def test_training_is_bitwise_identical_for_any_thread_count(options, batch_size):
    X, results = make_rows(403, 150, True), []
    for n_jobs in 1, 2, 3:
        config = AutoencoderConfig(
            (140, 130), sparsity=0.1, max_iter=2, batch_size=batch_size, n_jobs=n_jobs, **options
        )
        model = AutoencoderModel.initialize(X, config, seed=3)
        model.train(X, config)
        assert max(job.thread_count for job in model.network.executor._idle_programs) == n_jobs
        results.append(
            [
                *model.network_state.read_buffer(WEIGHTS),
                model.losses,
                model.compute_squared_errors(X, n_jobs, sums_rows=True),
            ]
        )
    for result in results[1:]:
        naive.assert_bitwise_equal(result, results[0])


def get_noisy_input(X, step, **noise):
    """Return the encoder's noisy training input, read through an identity network, and the scaler."""
    column_count = X.shape[1]
    model = make_model(X, (column_count,), code_activation="identity", **noise)
    model.network_state.write_buffer(
        WEIGHTS, [np.eye(column_count), np.zeros(column_count)] * 2 + [np.zeros(column_count)]
    )
    program, Y = (
        model.network.executor.acquire(ProgramSpec(MODE_OUTPUTS, 64, 1, training=True)),
        np.empty(X.shape, np.float32),
    )
    program.bind(program.outputs[0], Y)
    program.run_full_batch(ArrayDataset(X), step=step)
    scaler = model.scaler
    return Y if scaler.is_bounded else Y / scaler.factor + scaler.center, scaler


def test_masking_noise_masks_requested_fraction_independently_at_each_step():
    X = 1000 + 100 * make_rows(2000, 21, True)
    X[::2, 0], X[1::2, 0] = 0, 50
    (Y, _), (next_Y, _) = (get_noisy_input(X, step, noise=0.3) for step in (0, 1))
    masked, next_masked = (abs(Z - X)[:, 1:] > 1e-3 for Z in (Y, next_Y))
    assert (masked.mean(), (masked & next_masked).mean()) == pytest.approx((0.3, 0.09), abs=0.01)
    np.testing.assert_allclose((Y - X.mean(axis=0))[:, 1:][masked], 0, atol=1e-3)
    assert (abs(Y[1::2, 0]) < 1e-3).mean() == pytest.approx(
        0.3, abs=0.05
    )  # a column with zeros is masked to 0


def test_gaussian_noise_is_normal_and_uncorrelated():
    X = make_rows(4000, 37, False)
    noise, next_noise = (
        (Y - X) * scaler.factor / 0.5
        for Y, scaler in (get_noisy_input(X, step, noise=0.5, has_masking_noise=False) for step in (0, 1))
    )
    assert stats.kstest(noise.ravel(), "norm").statistic < 0.005
    assert stats.kurtosis(noise.ravel()) == pytest.approx(0, abs=0.15)
    np.testing.assert_allclose(
        np.cov(np.hstack([noise, next_noise, np.roll(noise, 1, 0)]).T), np.eye(111), atol=0.08
    )
