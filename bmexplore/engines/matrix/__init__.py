"""The matrix engine, which sweeps a restricted Boltzmann machine by matrix products."""
