"""The measurements that follow a search's trials, each on random numbers of its own."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from bmexplore.execution.jobs import Job, Progress, safely
from bmexplore.execution.workers import Pool
from bmexplore.model.family import ModelFamily
from bmexplore.sampling.runs import Plan
from bmexplore.sampling.summary import Row
from bmexplore.study.diagnosis import diagnose
from bmexplore.study.trials import FINALS_STREAM, Setting, row_of
from bmexplore.updates.rules import Algorithm, NamedAlgorithm

Entry = tuple[ModelFamily, str, Algorithm | NamedAlgorithm, Plan]
#: These runs are longer and larger than trials, and get this many times their time.
_PATIENCE = 10


class Bench:
    def __init__(self, setting: Setting, trials: int, pool: Pool, progress: Progress) -> None:
        self.setting, self._pool, self._progress = setting, pool, progress
        self._streams = ((FINALS_STREAM, trials, number) for number in itertools.count())

    def submit(self, function: Callable[[Job], Any], entry: Entry) -> Future[Any]:
        family, label, algorithm, plan = entry
        job = self.setting.job(family, label, algorithm, next(self._streams), plan)
        return self._pool.submit(partial(safely, function), job, _PATIENCE * self.setting.timeout)

    def measure(
        self, stage: str, entries: Sequence[Entry], function: Callable[[Job], Row] = diagnose
    ) -> list[Row]:
        waiting, rows = [self.submit(function, entry) for entry in entries], list[Row]()
        for future, (_, label, _, _) in zip(waiting, entries, strict=True):
            self._progress(stage, len(rows), len(entries))
            rows.append(row_of(future, label))
            self._progress(stage, len(rows), len(entries))
        return rows
