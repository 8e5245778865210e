"""Fitting machines to samples, and the updates that they propose."""
