"""Compile layers into programs of kernel calls, and execute them for training and prediction."""

from netlet.network.network import Network

__all__ = ["Network"]
