"""The record of training and validation losses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field


@dataclass
class History(Mapping[str, list[float]]):
    """The losses of every epoch, over all calls of `fit`. `history["loss"]` equals `history.loss`.

    The field names are also array names in model files.
    """

    loss: list[float] = field(default_factory=list)  # mean over the rows, each measured before its update
    validation_loss: list[float] = field(default_factory=list)  # only for epochs that had a validation set

    def __getitem__(self, name: str) -> list[float]:
        losses: list[float] = vars(self)[name]
        return losses

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))
