"""One reader for each file format. Each returns an untyped `RawTable`."""
