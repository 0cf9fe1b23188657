"""Train on sharded rows: in memory, on disk, or on Dask workers (docs/guides/scaling.md)."""
