"""Clusters on two colour classes, with the others held. `docs/blocks.md` describes the method.

`links` finds the pair terms that are left, `kernel` ties and flips the clusters, and `rule` holds
the plugins.
"""
