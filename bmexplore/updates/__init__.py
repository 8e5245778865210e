"""Update rules, and the algorithms that are made of them.

An `UpdateRule` holds parameters but no model. Given a model, it builds a `Move`, which chains run.
An `Algorithm` is a list of rules that take turns, and a `NamedAlgorithm` is a plugin that chooses
such a list for each model.
"""
