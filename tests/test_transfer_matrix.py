"""The transfer matrix against which the tests check glasses."""

import pytest

from bmexplore.sampling.exact import Enumeration
from transfer_matrix import OpenGlass


@pytest.mark.parametrize(("size", "couplings", "T"), [(3, "bimodal", 1.0), (4, "gaussian", 0.3)])
def test_the_transfer_matrix_agrees_with_enumeration(size, couplings, T):
    glass = OpenGlass.random(size, couplings)
    exact = Enumeration(glass.model(T))
    assert glass.energy(T) == pytest.approx(exact.probability @ exact.energy, rel=1e-12)
