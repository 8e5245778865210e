"""Spin models: terms, cells and lattices."""
