"""Chains, observables, autocorrelation times and exact checks."""
