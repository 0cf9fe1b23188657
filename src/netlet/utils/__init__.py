"""Utilities that do not depend on any model type."""
