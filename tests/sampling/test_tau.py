import emcee
import numpy as np
import pytest
from scipy.signal import lfilter

from bmexplore.sampling.tau import estimate_tau


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def ar1(rng, phi, length, chains=4):
    noise = rng.standard_normal((chains, length))
    noise[:, 0] /= np.sqrt(1 - phi**2)
    return lfilter([np.sqrt(1 - phi**2)], [1, -phi], noise, axis=1)


def tau_of(phi):
    return (1 + phi) / (2 * (1 - phi))


def weak_slow_mode(rng, length):
    return 0.97**0.5 * ar1(rng, 0, length) + 0.03**0.5 * ar1(rng, 0.99, length)


SERIES = {
    "white": (lambda rng: ar1(rng, 0, 4000), 0.5),
    "ar1": (lambda rng: ar1(rng, 0.9, 10_000), 9.5),
    "oscillating": (lambda rng: ar1(rng, -0.6, 4000), tau_of(-0.6)),
    "skewed": (lambda rng: ar1(rng, 0.8, 10_000) ** 2, tau_of(0.64)),
    "two modes": (
        lambda rng: 0.6**0.5 * ar1(rng, 0.5, 15_000) + 0.4**0.5 * ar1(rng, 0.95, 15_000),
        0.6 * tau_of(0.5) + 0.4 * tau_of(0.95),
    ),
    "pooled copies": (lambda rng: np.stack([ar1(rng, 0.5, 4000)] * 3), 1.5),
}


@pytest.mark.parametrize("name", SERIES)
def test_error_bars_cover_the_truth_as_often_as_they_claim(name, rng):
    """The bounds are 3.5 binomial errors wide; errors off by a factor 1.4 fall outside them."""
    make, truth = SERIES[name]
    estimates = [estimate_tau(make(rng)) for _ in range(400)]
    z = np.abs([(each.tau - truth) / each.error for each in estimates if each.status == "ok"])
    assert len(z) > 380

    def covers(z):
        return 0.60 < np.mean(z < 1) < 0.765 and np.mean(z < 2) > 0.915

    assert covers(z), (np.mean(z < 1), np.mean(z < 2))
    assert not covers(z * 1.4)
    assert not covers(z / 1.4)


def test_agrees_with_emcee_on_a_healthy_chain(rng):
    series = ar1(rng, 0.9, 100_000)
    estimate = estimate_tau(series)
    assert abs(estimate.tau - emcee.autocorr.integrated_time(series.T)[0] / 2) < 2 * estimate.error


@pytest.mark.parametrize(
    ("make", "statuses"),
    [
        (lambda rng: np.full((4, 5000), 0.1), {"frozen"}),
        (lambda rng: np.arange(4.0)[:, None] + np.zeros(5000), {"frozen"}),
        (lambda rng: ar1(rng, 0, 5000) + np.array([[1], [1], [-1], [-1]]), {"unmixed"}),
        (
            lambda rng: ar1(rng, 0, 5000) + np.outer([1, -1, 1, -1], np.linspace(-1, 1, 5000)),
            {"unmixed", "too-short"},
        ),
        (lambda rng: ar1(rng, 0.5, 5000) * np.array([[1], [1], [1], [0]]), {"unmixed"}),
        (lambda rng: ar1(rng, 0.5, 5000) * np.array([[1], [0.1], [1], [0.1]]), {"unmixed"}),
        (lambda rng: ar1(rng, 0.99, 500), {"too-short"}),
        (lambda rng: ar1(rng, 0.99, 500, chains=1), {"too-short"}),
        (lambda rng: ar1(rng, 0, 3), {"too-short"}),
        (lambda rng: np.tile([1.0, -1.0], (4, 5000)), {"too-short"}),
    ],
    ids=[
        "constant",
        "constants",
        "two modes",
        "drifting",
        "one stuck at the mean",
        "two nearly stuck at the mean",
        "short",
        "one short",
        "tiny",
        "periodic",
    ],
)
def test_broken_chains_are_never_ok(make, statuses, rng):
    assert {estimate_tau(make(rng)).status for _ in range(20)} <= statuses


@pytest.mark.parametrize("length", [500, 1000, 2000, 5000, 20_000, 50_000])
def test_a_weak_slow_mode_is_found_or_the_run_is_not_ok(length, rng):
    """At 2000 steps about one run in a hundred still gets past, so 3 in 50 are allowed."""
    estimates = [estimate_tau(weak_slow_mode(rng, length)) for _ in range(50)]
    ok = [each for each in estimates if each.status == "ok"]
    assert sum(abs(each.tau - 3.47) > 4 * each.error for each in ok) <= 3 * (length >= 2000)
    assert len(ok) >= 45 * (length == 50_000)


def test_a_run_as_long_as_a_short_one_asks_for_is_nearly_enough(rng):
    needed = estimate_tau(ar1(rng, 0.9, 1000)).needed
    assert needed > 1000
    assert estimate_tau(ar1(rng, 0.9, 2 * needed)).status == "ok"
