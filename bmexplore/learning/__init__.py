"""Fitting Boltzmann machines to samples, and the updates that the fitted machines propose.

The model's distribution is π. A machine's distribution of the spins, once its hidden units are
summed out, is its marginal p. A fit brings p close to π. A learned rule then proposes states from
p and accepts them by Eq. (1) of Wang (2017), so it is exact however poor the fit is.

`family` says what a fit needs from a kind of machine, and `clusters` and `restricted` are the two
kinds. `samples` supplies the states, and `fitting` finds the parameters. `rules` holds the update
rules, and `fits` does the work of `bmexplore.fit`.
"""
