"""A launch's Ray, which is started or joined only once something needs it."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from search.backend.reaper import reaping
from search.backend.runtime import connected, environment, is_local
from search.backend.signals import Signals
from search.isolation.project import Project
from search.isolation.scratch import OF_TRIALS, sweep
from search.scheduling.driver import Driver
from search.scheduling.reuse import Changes, check_here
from search.spec.options import Spec
from tracking.study.traces import Trace


class Connection(contextlib.ExitStack):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self._spec, self.local = spec, is_local(spec.address)
        self._scratch: Path | None = None

    def check(self, project: Project, traces: Mapping[str, Trace]) -> dict[str, Changes]:
        if self.local:
            return check_here(project, traces)
        self._connect()
        from search.backend.checking import check_on_nodes

        return check_on_nodes(project, traces)

    def run(self, driver: Driver, signals: Signals) -> None:
        spec, rows = self._spec, [search.row for search in driver.schedule.searches]
        shared = sum(dataset.bytes for dataset in {row.dataset for row in rows}) * (spec.folds or 1)
        libraries = ["ray.tune", *{name for row in rows for name in row.model.libraries}]
        if 2 * driver.schedule.useful_workers() < driver.schedule.workers:
            libraries = []  # Ray starts a process for every core, and most would hold them in vain.
        self.callback(driver.display.close)
        scratch = self._connect(shared, libraries, max(row.cpus for row in rows))
        from search.backend.monitor import Monitor
        from search.backend.tune import run_on_tune

        signals.install()
        run_on_tune(driver, Monitor(spec, self.local), scratch, signals.check)

    def _connect(
        self, shared_bytes: int = 0, libraries: Collection[str] = (), cpus: int = 1
    ) -> Path:
        if not self._scratch:
            # Once their processes have been ended, which may have been too soon to clear up.
            self.callback(sweep, OF_TRIALS, Path(tempfile.gettempdir()))
            with environment(self.enter_context(reaping())):
                cores = self._spec.workers and self._spec.workers * cpus
                ray = connected(self._spec.address, cores, shared_bytes, libraries)
                self._scratch = self.enter_context(ray)
        return self._scratch
