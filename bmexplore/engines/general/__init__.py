"""The engine for any graph."""
