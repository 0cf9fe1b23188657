"""Upgrade the settings of a model file from an earlier format version (docs/reference/model-files.md)."""

from typing import Any


def upgrade_settings(version: int, kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings`, written in format `version` by a model of this `kind`, in the current format.

    A key that a later version added needs no step here if its absence selects the earlier behavior.
    """
    if version == 1:
        settings = _mark_legacy_style(settings)
    return settings


def _mark_legacy_style(settings: dict[str, Any]) -> dict[str, Any]:
    """Set `TableLocale.legacy`, so that the model reads `12%` as 12 and keeps its other rules of format 1."""
    if isinstance(encoder := settings.get("encoder"), dict):
        return settings | {"encoder": _mark_legacy_style(encoder)}
    style = settings.get("style", {})
    return settings | {"style": style | {"legacy": True}} if isinstance(style, dict) else settings
