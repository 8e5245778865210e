"""Spin models: their terms, cells and lattices, and the files and objects that they come from."""
