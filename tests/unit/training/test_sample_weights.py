import numpy as np
import pytest
from sklearn.utils.class_weight import compute_sample_weight

from netlet.errors import InputError
from netlet.training.sample_weights import check_weights, compute_training_weights

Y = np.array([0, 0, 0, 1, 2, 2])
CLASSES = ("a", "b", "c")


def test_balanced_weights_match_scikit_learn():
    weights = compute_training_weights(Y, CLASSES, "balanced", None)
    assert weights == pytest.approx(compute_sample_weight("balanced", Y))
    weights = compute_training_weights(Y, CLASSES, "balanced", np.arange(1.0, 7))
    assert np.bincount(Y, weights) == pytest.approx(2)


def test_class_and_sample_weights_multiply():
    weights = compute_training_weights(Y, CLASSES, {"b": 5}, np.array([1.0, 1, 1, 1, 1, 3]))
    assert weights.tolist() == [0.5, 0.5, 0.5, 2.5, 0.5, 1.5]


def test_invalid_weights_raise_input_error_with_value():
    with pytest.raises(InputError, match="'d', which is not a class"):
        compute_training_weights(Y, CLASSES, {"d": 2}, None)
    with pytest.raises(InputError, match="requires classification"):
        compute_training_weights(Y, (), "balanced", None)
    with pytest.raises(InputError, match="item 1 is -1"):
        check_weights([1, -1], "sample_weight")
