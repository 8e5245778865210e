import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import bmexplore
from bmexplore.reporting.crossings import Crossing, NoCrossing, find_crossing
from bmexplore.reporting.exponents import fit_power_law
from bmexplore.reporting.plots import tau_figure
from bmexplore.reporting.tables import render
from bmexplore_plugins import Ising

SIZE, T = (grid.ravel() for grid in np.meshgrid([16, 32, 64], np.linspace(2.46, 2.54, 5)))
X = (T - 2.49) * SIZE
CURVE = 1.168 + 0.02 * X + 0.002 * X**2


def binder_rows(ratios):
    rows = pd.DataFrame({"L": SIZE, "T": T, "status": "ok", "note": "", "binder": 3.0})
    return rows.assign(order_binder=ratios, order_binder_err=0.001)


def test_the_crossings_error_is_its_scatter():
    """Over 100 fits the spread of z is 1 ± 0.07, a little less as large χ² widens errors."""
    rng = np.random.default_rng(1)
    fits = [find_crossing(binder_rows(rng.normal(CURVE, 0.001)), "L").fit for _ in range(100)]
    z = np.array([(fit.values[:2] - [2.49, 1.168]) / fit.errors[:2] for fit in fits])
    assert z.mean(axis=0) == pytest.approx([0, 0], abs=0.4)
    assert z.std(axis=0) == pytest.approx([0.95, 0.95], abs=0.25)
    assert isinstance(find_crossing(binder_rows(CURVE)[T > 2.495], "L"), NoCrossing)


def test_a_correction_to_scaling_is_allowed_for():
    tc = find_crossing(binder_rows(CURVE), "L").fit.values[0]
    crossing = find_crossing(binder_rows(CURVE - 0.1 / SIZE), "L")
    assert abs(crossing.fit.values[0] - tc) > 2 * crossing.fit.errors[0]
    assert crossing.corrected_fit.values[0] == pytest.approx(tc, abs=1e-5)
    assert find_crossing(binder_rows(CURVE)[SIZE.min() < SIZE], "L").corrected_fit is None


def test_noise_on_equal_ratios_gives_no_crossing():
    rng = np.random.default_rng(1)
    for _ in range(200):
        found = find_crossing(binder_rows(rng.normal(3, 0.001, len(T))), "L")
        assert "no two sizes have curves that cross" in found.reason


def test_ratios_that_cross_at_different_places_give_no_crossing():
    found = find_crossing(binder_rows(CURVE + 0.012 * (SIZE == 32)), "L")
    assert "the scaling form does not fit" in found.reason


def test_a_far_temperature_that_spoils_the_fit_is_left_out():
    found = find_crossing(binder_rows(CURVE + 0.2 * (T > 2.53)), "L")
    assert found.highest_temperature == pytest.approx(2.52)
    assert found.fit.values[0] == pytest.approx(2.49)


def test_a_paramagnet_has_no_crossing():
    grid = {"L": [8, 12, 16], "T": [5, 6, 7, 8]}
    table = bmexplore.compare("ising", grid, ["metropolis"], steps=5000, seed=1, jobs=1)
    (finding,) = table.attrs["findings"]
    assert "no two sizes have curves that cross" in finding


@pytest.mark.parametrize("coupling", [1, -1])
def test_binder_ratios_of_the_order_parameter_cross_at_onsagers_temperature(coupling):
    grid = {"L": [8, 16], "J": coupling, "T": [2.2, 2.25, 2.3, 2.35]}
    table = bmexplore.compare("ising", grid, ["swendsen-wang"], steps=20_000, seed=1, jobs=1)
    crossing = find_crossing(table, "L")
    assert isinstance(crossing, Crossing)
    fit = crossing.fit
    assert fit.errors[0] < 0.02
    # At these sizes, corrections to scaling move the crossing by about 0.02.
    assert abs(fit.values[0] - 2.269) < 0.02 + 3 * fit.errors[0]
    assert fit.show(0) in table.attrs["findings"][0]
    assert table["binder"].equals(table["order_binder"]) == (coupling > 0)


def test_an_exponent_is_fitted_to_the_rows_that_are_ok():
    size = np.array([8, 16, 32, 64])
    tau = 3 * size**0.5 * [1, 1, 1, 0.1]
    rows = pd.DataFrame({"L": size, "tau": tau, "tau_err": tau / 20, "note": "", "thin": 1})
    rows = rows.assign(sweeps_per_step=1.0, status=["ok"] * 3 + ["too-short"])
    fit = fit_power_law(rows, "L", "tau").fit
    assert (fit.values[0], fit.errors[0]) == pytest.approx((0.5, 0.05 / (2**0.5 * np.log(2))))


def test_no_exponent_is_fitted_to_upper_bounds():
    def finding(algorithm, **options):
        table = bmexplore.compare("ising", {"L": [8, 16]}, [algorithm], seed=1, jobs=1, **options)
        return table.attrs["findings"][0]

    assert "no exponent is fitted" in finding("swendsen-wang", thin=20, steps=50_000)
    assert "with z = " in finding("gibbs", thin=2, steps=50_000)


class Square(bmexplore.ModelFamily):
    name = "square"
    J: float = 1.0
    side: int = 4

    def build(self, beta):
        return Ising(L=self.side, J=self.J, beta=beta).build(beta)


def test_a_size_may_have_any_name():
    grid = {"J": [0.9, 1], "side": [4, 8], "T": 2.3}
    table = bmexplore.compare(Square, grid, ["wolff"], steps=5000, seed=1, jobs=1, plot="a.png")
    assert len(table.attrs["findings"]) == 2
    assert all("tau ~ side^z with z" in finding for finding in table.attrs["findings"])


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
@pytest.mark.slow
def test_any_grid_can_be_plotted(grid, kind):
    algorithms = ["gibbs", "kandel-domany"]
    bmexplore.compare(
        "ising", grid, algorithms, steps=2500, seed=1, jobs=1, plot="a.png", plot_kind=kind
    )
    assert imread("a.png")[..., :3].std() > 0.05


class Listed(Square):
    name = "listed"
    tags: tuple[int, ...] = (1, 2)


def test_a_parameter_that_is_a_list_can_be_printed_and_plotted():
    grid = {"side": [4, 6], "tags": [(1, 2), (3,)], "T": 3}
    table = bmexplore.compare(Listed, grid, ["gibbs"], steps=100, seed=1, jobs=1, plot="a.png")
    assert len(table.attrs["findings"]) == 2
    assert "[1, 2]" in render(table, "table")


def test_a_plot_of_tau_keeps_names_in_the_order_in_which_they_were_given():
    names = ["square", "chain", "honeycomb"]
    grid = {"L": 4, "T": 3, "lattice": names}
    table = bmexplore.compare("ising", grid, ["metropolis"], steps=200, seed=1, jobs=1)
    axes = tau_figure(table).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == names
