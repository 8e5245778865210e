"""Running a machine or a local sweep.

The general engine (`general/`) reads lists of sites, and so runs on any graph. The lattice engine
(`lattice/`) keeps one bit per site, and needs terms that repeat a few patterns. The matrix engine
(`matrix/`) makes local sweeps of two layers that a dense block of links joins, and measures dense
models. `choice.py` asks the engines for a price, and builds the move on the cheapest.
"""
