"""The block heat bath. `docs/blocks.md` describes the method.

The modules follow the work. `factors` writes the model's weight as a product of tables. `growth`
finds strips, `ordering` orders their sites, and `plans` lays that order out in arrays. `kernel`
draws the blocks with the vectors of `rows`, `move` runs the kernel, and `rule` holds the plugins.
"""
