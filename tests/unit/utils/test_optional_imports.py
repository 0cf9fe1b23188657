import json
import sys
from importlib import metadata

import pytest

from netlet import NetletError
from netlet.utils.optional_imports import import_optional

METADATA = """Name: netlet
Requires-Dist: numpy>=2
Requires-Dist: dask[distributed]>=2026.1; extra == 'cluster'
Requires-Dist: optuna>=5; extra == 'tune'
"""


def test_import_optional_returns_installed_module():
    assert import_optional("json", "tune") is json


@pytest.mark.parametrize(
    ("installer", "command"),
    [("pip", '"/my env/python" -m pip install'), ("uv", 'uv pip install --python "/my env/python"')],
)
def test_install_hint_names_packages_of_extra_instead_of_netlet(installer, command, tmp_path, monkeypatch):
    (tmp_path / "METADATA").write_text(METADATA, "utf-8")
    (tmp_path / "INSTALLER").write_text(f"{installer}\n", "utf-8")
    monkeypatch.setattr(metadata, "distribution", lambda name: metadata.PathDistribution(tmp_path))
    monkeypatch.setattr(sys, "executable", "/my env/python")
    with pytest.raises(NetletError, match="`cluster` extra") as caught:
        import_optional("no_such_module", "cluster")
    assert str(caught.value).endswith(f'Run: {command} "dask[distributed]>=2026.1"')


def test_install_hint_uses_local_path_if_netlet_is_not_installed(monkeypatch):
    monkeypatch.setattr(metadata, "distribution", lambda name: metadata.Distribution.from_name("no such"))
    with pytest.raises(ImportError, match=r'pip install "\.\[tune\]"'):
        import_optional("no_such_module", "tune")
