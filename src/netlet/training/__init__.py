"""The training loop and its callbacks. This package contains no model and no compiled code."""
