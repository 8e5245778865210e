"""The engine for lattices, which keeps one bit per site."""
