"""The pilot runs from which a ladder is tuned: Metropolis sweeps with a fixed seed."""

import dataclasses

import numpy as np

from bmexplore import Model, local_sweep, random_states
from bmexplore_plugins.tempering import kernels
from bmexplore_plugins.tempering.kernels import Array, TermTables
from bmexplore_plugins.tempering.tables import Energies, has_tables, term_tables
from bmexplore_plugins.tempering.traffic import new_traffic

#: A pilot makes this many sweeps in each stage. A large model averages over its sites instead, and
#: gets fewer.
_MOST_SWEEPS, _FEWEST_SWEEPS, _SITES_TIMES_SWEEPS = 400, 20, 2**17
#: The memory is what this many sweeps leave of the overlap with their start.
_FORGETTING_SWEEPS = 10
#: At this multiple of the largest local field, the couplings hardly matter.
_FAR_ABOVE = 10
#: Two phases count as apart if their energies differ by this many standard deviations, and by this
#: many T for each site. The walls between domains of one phase have less energy than that.
_TELLING_GAP, _LEAST_LATENT_HEAT = 2.0, 0.15
#: A phase needs this many sweeps to grow, whatever the size. Only a huge model gets fewer.
_GROWTH_SWEEPS, _SITES_TIMES_GROWTH_SWEEPS = 400, 2**23
#: The fractions of the model's temperature at which a disordered phase may stop being metastable.
_SUPERCOOLINGS = (0.99, 0.98, 0.96, 0.92, 0.84)


def _sweeps_per_stage(n_sites: int) -> int:
    return min(max(_SITES_TIMES_SWEEPS // n_sites, _FEWEST_SWEEPS), _MOST_SWEEPS)


def random_words(rng: np.random.Generator, n_ladders: int, n_sites: int) -> Array:
    """Return ladders with random spins in every lane, in the form that the kernels take."""
    words = rng.integers(-(2**63), 2**63, (n_ladders, n_sites + 1))
    words[:, n_sites] = 0
    return words


class _Lanes:
    """Metropolis sweeps at some temperatures, from random spins."""

    def __init__(self, tables: TermTables, temperatures: Array) -> None:
        rng = np.random.default_rng(0)
        n_sites = len(tables.visits)
        self.tables = tables
        self.betas = 1 / temperatures
        self.traffic = new_traffic(rng, 1, len(temperatures))
        self.words = random_words(rng, 1, n_sites)[0]
        self.sweeps = _sweeps_per_stage(n_sites)

    def sweep(self, words: Array, betas: Array) -> Array:
        """Sweep these words, and return the energy in each lane."""
        return kernels.sweep(self.tables, betas, False, self.traffic.random, words)

    def anneal(self) -> None:
        """Cool every lane slowly from the hottest temperature to its own."""
        for fraction in np.linspace(0, 1, self.sweeps):
            self.sweep(self.words, self.betas**fraction * self.betas[-1] ** (1 - fraction))

    def temper(self) -> Array:
        """Make rounds of sweeps and swaps, and return the mean energy in each lane."""
        total = np.zeros(len(self.betas))
        for _ in range(self.sweeps):
            energies = self.sweep(self.words, self.betas)
            swaps = kernels.choose_swaps(self.betas, energies, self.traffic, 0)
            kernels.swap_lanes(self.words, swaps)
            self.traffic.parity[0] ^= 1
            total += energies
        return total / self.sweeps


class SpinPilot:
    """The pilot of a model without tables. It runs all its temperatures at once, in lanes."""

    n_probes = 32

    def __init__(self, tables: TermTables) -> None:
        self._tables = tables
        self.largest_field = np.add.reduceat(np.abs(tables.coupling), tables.start[:-1]).max()

    def memory(self, temperatures: Array) -> Array:
        """Return how much the spins after a few sweeps depend on their start, at each T.

        One copy starts from some spins and another from their reverse. Half the difference of their
        overlaps with those spins falls from 1 to 0, with or without a field.
        """
        run = _Lanes(self._tables, temperatures)
        run.anneal()
        words = run.words
        lanes = np.arange(len(run.betas))
        memories = []
        for _ in range(run.sweeps // _FORGETTING_SWEEPS):
            start = words.copy()
            reverse = np.append(~words[:-1], 0)
            for _ in range(_FORGETTING_SWEEPS):
                run.sweep(words, run.betas)
                run.sweep(reverse, run.betas)
            changed, changed_in_reverse = (
                (((copy ^ start)[:-1, None] >> lanes) & 1).mean(axis=0) for copy in (words, reverse)
            )
            memories.append(changed_in_reverse - changed)
        return np.mean(memories, axis=0)

    def energies(self, temperatures: Array) -> Array:
        """Return the mean energy at each of some ascending temperatures."""
        run = _Lanes(self._tables, temperatures)
        run.anneal()
        run.temper()  # Swaps sort the cold lanes, which have frozen at random energies.
        return run.temper()

    def coldest(self, own: float) -> float:
        """Return the temperature at which a ladder should begin."""
        return own


class TablePilot:
    """The pilot of a model with many values or forbidden states. It does as `SpinPilot` does."""

    n_probes = 16

    def __init__(self, model: Model, tables: TermTables) -> None:
        self._model = model
        self._energies = Energies(model, tables)
        self._rng = np.random.default_rng(0)
        self._starts = random_states(model, self._rng, 2)
        self._sweeps = _sweeps_per_stage(model.n_spins)
        fields = np.zeros(model.n_spins)
        for each in model.tables.values():
            entries = np.ma.masked_invalid(each.energies.reshape(len(each.energies), -1))
            np.add.at(fields, each.sites, np.asarray(entries.ptp(axis=1))[each.kinds, None] / 2)
        self.largest_field = fields.max() + SpinPilot(tables).largest_field

    def memory(self, temperatures: Array) -> Array:
        """A reverse may not exist or be forbidden, so the other copy starts at a random state.

        Forbidden states can hold sites fixed at any temperature, so only the memory in excess of
        that far above every coupling counts.
        """
        is_constrained = self._model.has_forbidden_states
        far_above = max(_FAR_ABOVE * self.largest_field, temperatures[-1])
        spins = self._starts[0].copy()
        memories = []
        for temperature in [far_above, *temperatures[::-1]]:
            run = _Run(self._model, temperature, self._rng)
            run.advance(spins, self._sweeps)
            left = possible = 0.0
            for _ in range(self._sweeps // _FORGETTING_SWEEPS):
                start, other = spins.copy(), self._starts[1].copy()
                possible += np.mean(other != start)
                run.advance(spins, _FORGETTING_SWEEPS)
                run.advance(other, _FORGETTING_SWEEPS)
                left += np.mean(other != start) - np.mean(spins != start)
            memories.append(left / possible if possible else 0.0)
        lasting = max(memories[0], 0) if is_constrained else 0
        return np.array(memories[:0:-1]) - lasting

    def energies(self, temperatures: Array) -> Array:
        """One state is cooled through the temperatures."""
        spins = self._starts[0].copy()
        runs = [self._series(spins, each, self._sweeps) for each in temperatures[::-1]]
        return np.mean(runs[::-1], axis=1)

    def coldest(self, own: float) -> float:
        """At a first-order transition, return a temperature at which a disordered state orders.

        A ladder that only went up from there would melt every ordered replica and make no new one.
        All its chains could then agree on one phase, and make their round trips within it.
        """
        ordered = np.zeros(self._model.n_spins, np.int8)
        if self._model.n_values == 2 or not np.isfinite(self._energies.of(ordered[None])[0]):
            return own
        n_sites = self._model.n_spins
        sweeps = min(_GROWTH_SWEEPS, _SITES_TIMES_GROWTH_SWEEPS // n_sites)

        def gap_at(temperature: float) -> tuple[float, float]:
            """Return the difference in energy between the two starts, and the larger spread."""
            series = [
                self._series(start.copy(), temperature, sweeps)
                for start in (self._starts[0], ordered)
            ]
            return series[0].mean() - series[1].mean(), max(each.std() for each in series)

        gap, spread = gap_at(own)
        if gap > max(_TELLING_GAP * spread, _LEAST_LATENT_HEAT * own * n_sites):
            for fraction in _SUPERCOOLINGS:
                if gap_at(fraction * own)[0] < gap / 2:
                    return fraction * own
        return own

    def _series(self, spins: Array, temperature: float, sweeps: int) -> Array:
        """Make twice this many sweeps, and return the energies of the second half."""
        run = _Run(self._model, temperature, self._rng)
        run.advance(spins, sweeps)
        states = np.empty((sweeps, len(spins)), np.int8)
        run.move.record(run.state, spins, 1, states)
        return self._energies.of(states)


class _Run:
    """Metropolis sweeps of any model, at one temperature."""

    def __init__(self, model: Model, temperature: float, rng: np.random.Generator) -> None:
        self.move = local_sweep(dataclasses.replace(model, beta=1 / temperature))
        self.state = self.move.start(rng)

    def advance(self, spins: Array, sweeps: int) -> None:
        self.move.forget(self.state)
        self.move.advance(self.state, spins, sweeps)


Pilot = SpinPilot | TablePilot


def pilot_of(model: Model, tables: TermTables) -> Pilot:
    """Return the pilot that suits a model."""
    return TablePilot(model, tables) if has_tables(model) else SpinPilot(tables)


def compile_pilot() -> None:
    """Compile the kernels that tuning uses, so that the wait for them is not timed as tuning."""
    run = _Lanes(term_tables(Model(1, 1.0, {})), np.array([1.0, 2.0]))
    run.sweeps = 1
    run.temper()
