"""The location of the dataset that is bundled for `netlet demo`."""

from pathlib import Path

PENGUINS_PATH = Path(__file__).parents[1] / "data" / "penguins.csv"
