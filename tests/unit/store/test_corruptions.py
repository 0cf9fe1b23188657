import sys

import numpy as np
import pytest
import specimens

from netlet import ModelFileError, load, store


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit requires Linux")
def test_load_of_corrupt_file_raises_clear_error_or_returns_working_model():
    import corruptions

    results = list(corruptions.run_seeds(range(400), specimens.list_specimens()))
    assert [result for result in results if result[1] == corruptions.FAULT] == []
    assert len(results) == 400
    assert {corruptions.REJECTED, corruptions.WORKS} <= {outcome for _, outcome, _ in results}


def load_modified(path, name, modify):
    """Load a fixture model, after `modify(settings, arrays)` and with a correct checksum."""
    kind, settings, arrays = store.read(specimens.read_specimen(name)[0])
    modify(settings, arrays)
    store.write(path, kind, settings, arrays)
    return load(path)


def set_training_state(**values):
    return lambda settings, arrays: settings["model"]["progress"].update(values)


def scale_array(name, factor):
    return lambda settings, arrays: arrays.update({name: arrays[name] * factor})


def nest_deeply(settings, arrays):
    for _ in range(400):
        settings["fitted"]["coef_"] = {"tuple": [settings["fitted"]["coef_"]]}


@pytest.mark.parametrize(
    ("name", "modify", "message"),
    [
        ("mlp-regressor", set_training_state(shuffles=2**40), "more shuffles than epochs"),
        ("mlp-regressor", set_training_state(losses=3), "not iterable"),
        ("mlp-regressor", set_training_state(rows=-1), "rows must be an integer >= 0"),
        ("network", scale_array("weights/4", -1), "variance.* is negative"),
        ("network", scale_array("second_moment/0", -1), "is negative"),
        ("network", lambda settings, arrays: settings.update(loss="long " * 9999), r"long\.\.\.\)$"),
        ("perceptron", scale_array("coef_", np.nan), "NaN"),
        ("table", scale_array("ensemble/0/1", np.complex64(1j)), "unsupported array dtype complex"),
        ("perceptron", nest_deeply, "RecursionError|ValueError"),  # newer Pythons recurse deeper
        ("table", lambda settings, arrays: settings["target"].update(name="\ud800"), "surrogates"),
    ],
)
def test_load_rejects_invalid_state_with_valid_checksum(tmp_path, name, modify, message):
    with pytest.raises(ModelFileError, match=message):
        load_modified(tmp_path / "model", name, modify)


def test_load_ignores_oversized_label_dtype(tmp_path):
    def widen_label_dtype(settings, arrays):
        settings["fitted"]["classes_"]["labels"][0] = "<U10000000"

    assert load_modified(tmp_path / "model", "perceptron", widen_label_dtype).classes_.dtype == "<U1"
