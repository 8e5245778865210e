"""Running a machine, on any graph or on a lattice."""
