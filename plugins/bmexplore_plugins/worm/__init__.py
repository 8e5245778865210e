"""Worms on the links of a two-dimensional model. `docs/worms.md` describes the method.

The modules follow the work. `graph` finds short cycles, `faces` chooses the faces among them, and
`surface` joins the faces to each other. `weights` gives each face its share of the terms, and
`exits` turns those weights into probabilities. `kernel` moves the worm, `move` runs the kernel,
`description` puts a step into words, and `rule` holds the plugins.
"""
