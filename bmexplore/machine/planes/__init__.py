"""The path for lattices: a machine's tables as a circuit on planes of bits."""
