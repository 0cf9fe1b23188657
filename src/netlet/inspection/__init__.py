"""Explain any prediction function."""
