"""Quantum spin models, as classical spins in space and imaginary time (Suzuki, 1976).

`trotter.py` has what the models share, `estimators.py` and `moments.py` what is measured on them,
and `loop.py` the loop algorithm.
"""
