"""The search: its space, trials, storage and workers."""
