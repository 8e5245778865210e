"""A plugin whose rules have unusual fields."""

import bmexplore as bm
from bmexplore_plugins.rules import Local, MultiCluster


class Repeated(bm.UpdateRule):
    """Make several steps of another rule, and then perhaps some more moves."""

    name = "repeated"
    inner: bm.UpdateRule
    #: Despite its name, this is a number: that of the steps.
    layers: int = 2
    others: tuple[bm.UpdateRule, ...] = ()
    last: bm.UpdateRule | None = Local()

    def build(self, model):
        rules = [self.inner] * self.layers + list(self.others)
        if self.last is not None:
            rules.append(self.last)
        return bm.Algorithm(rules).build(model)


class OneLayer(bm.UpdateRule):
    """Update the clusters of one layer, and then make a local sweep."""

    name = "one-layer"
    hidden: bm.Layer
    sweep: Local = Local()

    def build(self, model):
        return bm.Algorithm([MultiCluster(layers=[self.hidden]), self.sweep]).build(model)


@bm.hookimpl
def register_update_rules():
    return [Repeated, OneLayer]
