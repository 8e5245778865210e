"""The matrix engine, which sweeps restricted machines and measures dense models."""
