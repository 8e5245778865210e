"""The limit Δτ = 0 of a grid over slices."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import bmexplore as bm
from bmexplore.reporting.curves import curves, scans_temperature, size_parameter
from bmexplore.reporting.extrapolation import extrapolations
from bmexplore.reporting.frames import measurements_frame
from bmexplore.reporting.scaling import findings
from bmexplore.sampling.measurement import Measurement, Quantity

ERROR = 0.001


def row(slices, energy=0.0, L=8, beta=2.0, status="ok", **others):
    return Measurement(
        algorithm="any",
        status=status,
        parameters={"L": L, "slices": slices, **others, "T": 1 / beta, "beta": beta},
        n_spins=L * slices,
        time_step=beta / slices,
        averages={"energy": Quantity(energy, ERROR)},
        tau=Quantity(float(L), 0.1),
    )


def table_of(slices, curve):
    return measurements_frame([row(count, curve(2 / count)) for count in slices])


@pytest.mark.parametrize(("slices", "quartic"), [([4, 8, 16], 0.1), ([4, 5, 8, 16], 0.5)])
def test_the_error_covers_the_scatter_and_the_next_term(slices, quartic):
    """With three points, the term in Δτ⁴ shifts a straight line by 1.5 of its bare errors."""
    rng = np.random.default_rng(1)
    table = table_of(slices, lambda step: -1 - 0.3 * step**2 + quartic * step**4)
    misses = []
    for _ in range(150):
        (found,) = extrapolations(table.assign(energy=rng.normal(table.energy, ERROR)))
        misses.append((found.fit.values[0] + 1) / found.fit.errors[0])
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.3


def test_a_fit_says_whether_it_can_be_trusted():
    def status(slices, curve):
        return bm.extrapolate(table_of(slices, curve)).status.item()

    assert status([4, 8], lambda step: step**2) == "untested"
    assert status([4, 8, 16], lambda step: step**2) == "ok"
    assert status([4, 8, 16], lambda step: step) == "poor-fit"
    assert "do not trust" in findings(table_of([4, 8, 16], lambda step: step))[1]


def test_rows_that_are_too_coarse_or_not_ok_are_left_out():
    rows = [row(count, 1 + (2 / count) ** 2) for count in (4, 6, 8, 16)]
    table = measurements_frame([row(2, 5.0), *rows, row(32, 7.0, status="too-short")])
    found = bm.extrapolate(table).iloc[0]
    assert (found.value, found.slices, found.status) == (pytest.approx(1), "4, 6, 8, 16", "ok")
    assert "too few rows" in findings(table.iloc[-2:])[0]
    with pytest.raises(bm.InputError, match="several values of slices"):
        bm.extrapolate(table.iloc[:1])


def test_slices_is_never_taken_for_a_size():
    assert size_parameter(measurements_frame([row(4), row(8)])) is None
    # The default of slices follows the couplings and T.
    assert size_parameter(measurements_frame([row(8, Gamma=1), row(16, Gamma=2)])) is None
    scan = measurements_frame([row(8 * beta, L=L, beta=beta) for L in (4, 8) for beta in (1, 2)])
    assert scans_temperature(scan) and len(list(curves(scan, "L"))) == 1

    both = findings(measurements_frame([row(count, L=L) for count in (4, 8) for L in (4, 8, 16)]))
    assert sum("tau ~ L^z with z = 1.00" in sentence for sentence in both) == 2
    assert sum("at dtau = 0" in sentence for sentence in both) == 3


@pytest.mark.slow
def test_a_ring_of_eight_extrapolates_to_its_exact_energy(run):
    grid = "transverse-ising -p lattice=chain -p L=8 -p beta=2 -p slices=8,11,16,32"
    status, out, _ = run(
        f"compare {grid} -a swendsen-wang --steps 10000 --seed 1 --jobs 1 --out grid --plot a.png"
    )
    assert status == 0 and "0.0625" in out and "swendsen-wang: at dtau = 0" in out
    stored = pd.read_csv("grid/extrapolation.csv")
    energy = stored[stored.quantity == "energy"].iloc[0]
    assert energy.status == "ok"
    assert abs(energy.value + 1.255531) < 4 * energy.value_err < 0.02
    table = pd.read_csv("grid/comparison.csv")
    assert table.energy[0] < -1.255531 - 10 * table.energy_err[0]
    assert np.allclose(bm.extrapolate(table).value, stored.value)
    assert imread(Path("a.png")).std() > 0


@pytest.mark.slow
def test_a_notebook_shows_the_extrapolation():
    values = {"lattice": "chain", "L": 4, "beta": 1, "slices": [4, 8]}
    table = bm.compare("transverse-ising", values, ["swendsen-wang"], steps=4000, seed=1, jobs=1)
    page = table._repr_html_()
    assert "at dtau = 0" in page and "data:image/png" in page
