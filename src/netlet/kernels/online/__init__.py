"""Online SGD for dense layers: one update for each row, rearranged to use matrix multiplication."""
