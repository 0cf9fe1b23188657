"""Plots of data and models. Each function draws on `ax`, or on a new figure, and returns the axes."""

from netlet.plot.curves import LiveCurve, curve
from netlet.plot.diagnostics import calibration, confusion, residuals
from netlet.plot.diagram import network
from netlet.plot.feature_effects import importance, partial_dependence
from netlet.plot.hopfield import recall
from netlet.plot.image_grid import images
from netlet.plot.representations import backqueries, filters, reconstructions, samples
from netlet.plot.scatter import classes_3d, code, decision_regions
from netlet.plot.training import learning_curve, loss_curve

__all__ = [
    "LiveCurve",
    "backqueries",
    "calibration",
    "classes_3d",
    "code",
    "confusion",
    "curve",
    "decision_regions",
    "filters",
    "images",
    "importance",
    "learning_curve",
    "loss_curve",
    "network",
    "partial_dependence",
    "recall",
    "reconstructions",
    "residuals",
    "samples",
]
