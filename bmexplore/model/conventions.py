"""Conventions, which say what a user's weights mean: the variables' values and the sign of H."""

from dataclasses import dataclass

from bmexplore.errors import InputError, unknown
from bmexplore.model.values import Vartype


@dataclass(frozen=True)
class Convention:
    """H = sign · Σ w Π, where each product runs over the variables of one term."""

    vartype: Vartype
    sign: int
    #: Whether a pair that is listed once counts twice, as in Biq Mac's files.
    doubles_pairs: bool = False
    #: Whether the entries (i, j) and (j, i) of a matrix add up. Otherwise they are one pair.
    adds_triangles: bool = False

    @property
    def is_for_pairs(self) -> bool:
        """Whether the convention has no meaning for terms of three or more sites."""
        return self.doubles_pairs or self.adds_triangles

    @property
    def formula(self) -> str:
        """H, as it is shown to the user."""
        if self.adds_triangles:
            return "H = xᵀQx, with both triangles of Q added and x = 0 or 1"
        sign = "+" if self.sign > 0 else "−"
        twice = ", each pair twice" if self.doubles_pairs else ""
        if self.vartype == "spin":
            return f"H = {sign}Σ w Π s{twice}, with s = ±1"
        return f"H = {sign}Σ w Π x{twice}, with x = 0 or 1"


CONVENTIONS = {
    "physics": Convention("spin", -1),
    "dimod": Convention("spin", 1),
    "maxcut": Convention("spin", 1),
    "boltzmann": Convention("binary", -1),
    "qubo": Convention("binary", 1),
    "biqmac": Convention("binary", 1, doubles_pairs=True),
    "quadratic-form": Convention("binary", 1, adds_triangles=True),
}

#: The convention that each of dimod's variable types implies.
CONVENTION_OF_DIMOD_VARTYPE = {"SPIN": "dimod", "BINARY": "qubo"}


def settle_convention(given: str | None, declared: str | None = None) -> str:
    """Return the name of the convention that the user gave or that the source declares.

    The sign is never guessed, because most public files mean the opposite of the physicists' sign.
    """
    if given is None:
        if declared is not None:
            return declared
        choices = "".join(f"\n  {name:14} {each.formula}" for name, each in CONVENTIONS.items())
        raise InputError(f"nothing says what the weights mean; set convention to one of{choices}")
    if not isinstance(given, str) or given not in CONVENTIONS:
        raise InputError(unknown("convention", given, CONVENTIONS))
    if declared is not None and CONVENTIONS[given] != CONVENTIONS[declared]:
        raise InputError(
            f"it declares the convention {declared} ({CONVENTIONS[declared].formula}), "
            f"not {given}; leave convention out"
        )
    return given
