"""ONNX export of convolutional networks."""

import numpy as np
import pytest
from naive_images import make_bar_images, make_random_layers

from netlet import BatchNorm, ConvClassifier, ImageInput, Network


@pytest.mark.parametrize("seed", range(30))
def test_random_convolutional_network_export_matches_predictions(export_session, seed):
    rng, dtype = np.random.default_rng(seed), "float32" if seed % 5 else "float64"
    (first_layer, *other_layers), shape = make_random_layers(rng, 40, 16)
    scaling = ImageInput(*rng.uniform(1, 2, (2, shape[2])), shift=1)
    net = Network(
        [scaling, first_layer, BatchNorm("relu"), *other_layers], shape, dtype=dtype, random_state=seed
    )
    net.set_weights([w + rng.uniform(0, 0.3, w.shape) * (w.ndim == 1) for w in net.get_weights()])
    X = rng.normal(size=(4, *shape)).astype(dtype)
    (Y,) = export_session(net).run(["prediction"], {"X": X})
    np.testing.assert_allclose(Y, net.predict(X), atol=5e-5, rtol=0, strict=True)


def test_conv_classifier_export_includes_scaling_and_labels(export_session):
    X, y = make_bar_images(60)
    estimator = ConvClassifier(filters=4, epochs=5, random_state=0).fit(X, y)
    for model in estimator, estimator.model_:
        labels, probabilities = export_session(model).run(
            ["prediction", "probabilities"], {"X": np.float32(X[..., None])}
        )
        np.testing.assert_allclose(probabilities, estimator.predict_proba(X), atol=1e-5)
        assert labels.tolist() == estimator.predict(X).tolist()
