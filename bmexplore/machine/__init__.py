"""The mathematics of a Boltzmann machine, from features to the tables that an engine runs.

Equation numbers are those of Wang (2017), and docs/machines.md gives the theory. This package uses
the following words.

cell
    A few sites in a fixed order, such as the corners of a plaquette. A *position* is an index
    into a cell, and a *state* of a cell is one of the 2^width settings of its spins.
feature
    A function F of a cell's spins.
unit
    A hidden variable on one cell. The unit of Eq. (10) is on with probability σ(W·F + b).
outcome
    A value that a unit takes, together with the sites that the unit then *ties*. Tied sites flip
    together. The *ghost* is an extra spin that never flips, so it holds what is tied to it.
layer
    One unit on every placement of a feature.
unit group
    Units that have the same possible outcomes and sit on the rows of one table of cells. A layer
    compiles to one or more unit groups.
kind
    A class of units in a unit group that have the same probabilities. A uniform lattice has one
    kind, and a Gaussian spin glass may have a kind for each unit.
remainder
    log π, less the polynomials that the layers take from it. The layers and the remainder together
    have the marginal π for any W and b, which is why every machine is exact.
constraint
    A few sites with some forbidden states. The remainder holds it until a unit takes it.
share
    The fraction of a term that a layer takes out of the remainder. The share fixes W.

A machine is compiled in four steps:

1. `tabulate` calls a feature on every state of a cell, and `ties` finds what an active unit ties.
2. `shares` divides a layer's share among its units, and `activation` solves for W. For a layer of
   cell graphs, `cell_graphs` and `linear_program` take the place of these two steps.
3. `units` makes the unit groups, and `stack` takes each layer out of the remainder in turn.
4. `remainder` puts bonds on the terms that are left, and the units of `constraint_units` on the
   constraints that are left. It returns the `CompiledMachine`.

A model of many values is first embedded in spins by `reflections` and `embedding`. The modules
`embedded_layers` and `embedded_remainder` then take the same steps on some example cells.
"""
