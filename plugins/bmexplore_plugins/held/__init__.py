"""Clusters on two colour classes, with the others held. `docs/blocks.md` describes the method.

`links` finds the pair terms that are left, `cells` puts cell graphs on them, `kernel` ties and
flips the clusters, `move` joins these, and `rule` holds the plugins.
"""
