"""Comparing couplings, which are floats and so carry rounding errors."""

_TOLERANCE = 1e-9


def has_ratio(coupling: float, ratio: float, reference: float) -> bool:
    """Return whether `coupling` is `ratio` times |`reference`|, up to rounding.

    A plain `==` would miss that −0.6 is −0.2 times 3.
    """
    return abs(coupling - ratio * abs(reference)) <= _TOLERANCE * abs(reference)
