import numpy as np
import pytest

from netlet.models.table.snapshot_selection import SnapshotSelection


@pytest.mark.parametrize(
    ("errors", "single_snapshot", "ensemble_snapshot"),
    [
        ([9, 1, 1.01, 1.05], 1, 2),
        ([9, 1, 1.015, 1.03], 1, 2),  # the tolerance is relative to the minimum, and does not accumulate
        ([9, 8.9, 8.95], 1, 1),  # within 2%, but half of the improvement is lost
        ([9, 9.01, 9.02], 0, 0),
    ],
)
def test_ensemble_prefers_a_later_snapshot_within_the_tolerance(errors, single_snapshot, ensemble_snapshot):
    selections = [SnapshotSelection(), SnapshotSelection(is_for_ensemble=True)]
    for error in errors:
        selections = [selection.add_snapshot(np.array([error]), 100) for selection in selections]
    assert [selection.snapshot for selection in selections] == [single_snapshot, ensemble_snapshot]
