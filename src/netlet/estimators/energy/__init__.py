"""The estimators of the energy-based models."""
