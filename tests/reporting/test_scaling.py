import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import bmexplore
from bmexplore.reporting.scaling import crossing, exponent


def test_the_crossings_error_is_its_scatter():
    """Over 100 fits the spread of z is 1 ± 0.07, a little less as large χ² widens errors."""
    rng = np.random.default_rng(1)
    size, t = (grid.ravel() for grid in np.meshgrid([16, 32, 64], np.linspace(2.46, 2.54, 5)))
    x = (t - 2.49) * size
    curve = 1.168 + 0.02 * x + 0.002 * x**2
    rows = pd.DataFrame({"L": size, "T": t, "binder_err": 0.001, "status": "ok"})
    fits = [crossing(rows.assign(binder=rng.normal(curve, 0.001))) for _ in range(100)]
    z = np.array([(fit.values[:2] - [2.49, 1.168]) / fit.errors[:2] for fit in fits])
    assert z.mean(axis=0) == pytest.approx([0, 0], abs=0.4)
    assert z.std(axis=0) == pytest.approx([0.95, 0.95], abs=0.25)
    assert crossing(rows.assign(binder=curve)[t > 2.495]) is None


def test_an_exponent_is_fitted_to_the_rows_that_are_ok():
    size = np.array([8, 16, 32, 64])
    tau = 3 * size**0.5 * [1, 1, 1, 0.1]
    rows = pd.DataFrame(
        {"L": size, "tau": tau, "tau_err": tau / 20, "status": ["ok"] * 3 + ["too-short"]}
    )
    fit = exponent(rows, "tau")
    assert (fit.values[0], fit.errors[0]) == pytest.approx((0.5, 0.05 / (2**0.5 * np.log(2))))


def test_binder_ratios_cross_at_onsagers_temperature():
    grid = {"L": [8, 16], "T": [2.2, 2.25, 2.3, 2.35]}
    table = bmexplore.compare("ising", grid, ["swendsen-wang"], steps=20_000, seed=1, jobs=1)
    fit = crossing(table)
    assert fit.errors[0] < 0.02
    # At these sizes, corrections to scaling move the crossing by about 0.02.
    assert abs(fit.values[0] - 2.269) < 0.02 + 3 * fit.errors[0]
    assert fit.show(0) in table.attrs["findings"][0]


@pytest.mark.parametrize(
    ("grid", "kind"),
    [
        ({"L": 4}, None),
        ({"L": 4}, "binder"),
        ({"L": 4, "T": [0.01, 3]}, None),
        ({"L": 4, "T": 0.01}, None),
        ({"L": [4, 6], "lattice": ["square", "triangular"]}, None),
        ({"L": [4, 6], "T": [2, 3]}, None),
        ({"L": [4, 6], "T": [2, 3]}, "tau"),
        ({"L": 4, "lattice": ["chain", "cubic", "honeycomb"], "T": 2}, "states"),
    ],
)
def test_any_grid_can_be_plotted(grid, kind):
    algorithms = ["gibbs", "kandel-domany"]
    bmexplore.compare(
        "ising", grid, algorithms, steps=2500, seed=1, jobs=1, plot="a.png", plot_kind=kind
    )
    assert imread("a.png")[..., :3].std() > 0.05
