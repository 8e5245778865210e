"""The lattice engine, which keeps one bit per site and so updates 64 sites with each operation.

It runs any model whose terms and cells repeat a few patterns (stencils.py). A move is written as a
circuit of Boolean gates and random draws (circuits.py), which a kernel runs (kernel_circuit.py).
"""
