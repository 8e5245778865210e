"""Running a machine or a local sweep.

The general engine (`general/`) reads lists of sites, and so runs on any graph. The lattice engine
(`lattice/`) keeps one bit per site, and needs terms that repeat a few patterns. `choice.py` asks
both for a price, and builds the move on the cheaper.
"""
