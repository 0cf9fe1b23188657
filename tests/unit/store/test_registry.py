import numpy as np
import pytest

from netlet import store
from netlet.errors import ModelFileError
from netlet.store.registry import FILE_KINDS, MODEL_SPECS, load, resolve_model_class, resolve_path


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_load_passes_state_to_class_of_file_kind(tmp_path, monkeypatch, kind):
    file_kind, saved_settings = FILE_KINDS[kind], {"units": 3, "kind": "perceptron"}
    model_class = resolve_path(file_kind.loaded_class_path or file_kind.class_path)
    assert issubclass(model_class, resolve_model_class(kind))
    monkeypatch.setattr(model_class, "from_state", lambda *state: state)
    store.write(tmp_path / "model", kind, saved_settings, {"W": np.arange(2)})
    settings, arrays = load(tmp_path / "model")
    assert (settings, arrays["W"].tolist()) == (saved_settings, [0, 1])


@pytest.mark.parametrize("model_type", MODEL_SPECS)
def test_model_spec_paths_resolve(model_type):
    spec = MODEL_SPECS[model_type]
    assert isinstance(resolve_path(spec.predictor_path), type)
    assert spec.trainer_path is None or callable(resolve_path(spec.trainer_path).train)
    exporter_paths = [kind.exporter_path for kind in spec.file_kinds.values() if kind.exporter_path]
    assert all(callable(resolve_path(path)) for path in exporter_paths)


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_load_rejects_empty_state_with_valid_checksum(tmp_path, kind):
    store.write(tmp_path / "model", kind, {}, {})
    with pytest.raises(ModelFileError, match=f"valid {kind} model"):
        load(tmp_path / "model")


def test_load_rejects_import_path_as_kind(tmp_path):
    store.write(tmp_path / "model", "pathlib:Path", {}, {})
    with pytest.raises(ModelFileError, match="unknown kind 'pathlib:Path'"):
        load(tmp_path / "model")
