"""The driver: gives each free worker its next job, and decides what each answer means.

It knows nothing of Ray. `search.tuning` calls it from Tune's hooks.
"""

from __future__ import annotations

import math
import os
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cptree.task import Split, Task
from search.cell_search import CellSearch, Work
from search.costs import Probe
from search.errors import SearchError
from search.jobs import Crash, Job, Outcome, Progress, Train
from search.ledger import Ledger
from search.placement import Slot, describe
from search.preflight import CheckEngines, Greet, Greeting
from search.progress import Display
from search.schedule import Schedule

MOST_LOSSES = 5  # of a worker on one job, with no progress in between
MOST_CRASHES = 12  # in a row in one cell; where nothing has ever worked, two configs suffice
_NO_MEMORY = "OutOfMemory"  # in the cause, when Ray ends a worker to save its node

Share = Callable[[Any], Callable[[], Any]]
"""Stores a large value once, and returns a small function that fetches it on any worker."""


@dataclass(eq=False)
class Assignment:
    slot: Slot
    job: Job | None  # until it has been sent
    work: Work | None = None
    chore: _Chore | None = None
    crowd: int = 1  # the most trials that ran at once during this one, itself included


@dataclass(eq=False)
class _Chore:
    """A job that must be done before training."""

    name: str
    job: Job
    accept: Callable[[Any], None]


@dataclass
class _Chores:
    waiting: deque[_Chore] = field(default_factory=deque)
    open: int = 0


class Driver:
    def __init__(self, schedule: Schedule, ledger: Ledger, display: Display, share: Share) -> None:
        self.problems: list[str] = []  # a line for each trial that was given up on
        self._schedule = schedule
        self._ledger = ledger
        self._display = display
        self._share = share
        self._shared: dict[tuple[str, str], Callable[[], Any]] = {}
        self._slots: Sequence[Slot] = ()
        self._greeted: dict[Slot, Greeting] = {}
        self._busy: dict[Slot, Assignment] = {}
        self._chores: dict[str, _Chores] = {}  # by device
        self._differences: list[float | None] = []
        self._begun = self._any_ended = False
        self._losses: Counter[object] = Counter()
        self._room = math.inf  # for trials at once: halved when memory runs out, then regained
        self._crashes: dict[CellSearch, list[Work]] = {}  # since the cell's last outcome

    @property
    def done(self) -> bool:
        return self._begun and self._schedule.done

    def set_slots(self, slots: Sequence[Slot]) -> None:
        """At the start, and whenever a node joins or leaves."""
        self._slots = slots
        self._schedule.workers = max(len(slots), 1)
        self._greeted = {slot: hello for slot, hello in self._greeted.items() if slot in slots}
        self._display.say(f"Workers: {describe(slots)}.")

    def assign(self) -> Assignment | None:
        """A job for one free worker, if there are both."""
        free = [slot for slot in self._slots if slot not in self._busy]
        for slot in sorted(free, key=self._crowding):
            if assignment := self._assign(slot):
                self._busy[slot] = assignment
                for other in (training := self._training()):
                    other.crowd = max(other.crowd, len(training))
                return assignment
        return None

    def progress(self, assignment: Assignment, progress: Progress) -> bool:
        """Whether the job may go on. If not, it is over."""
        work = assignment.work
        assert work
        if progress.checkpoint:
            self._ledger.study.save_checkpoint(work.id, progress.checkpoint)
            self._losses.pop(work.id, None)
        self._display.running(work, progress.epochs)
        if self._schedule.must_yield(work):
            del self._busy[assignment.slot]
            self._settle(work)
            return False
        return True

    def finish(self, assignment: Assignment, answer: Any) -> None:
        del self._busy[assignment.slot]
        if work := assignment.work:
            self._room += 1
            self._any_ended = True
            if isinstance(answer, Crash):
                self._crashed(work, answer)
            else:
                self._trained(work, answer)
            self._settle(work)
        elif isinstance(answer, Crash):
            name = assignment.chore.name if assignment.chore else "starting a worker"
            raise SearchError(f"{name} failed: {self._explain(answer)}")
        elif chore := assignment.chore:
            chore.accept(answer)
            self._chores[assignment.slot.device].open -= 1
        else:
            answer.require_same_code()
            self._greeted[assignment.slot] = answer

    def lost(self, assignment: Assignment, cause: str) -> None:
        """The worker died, or its node left. Its job goes back in line."""
        slot, work, chore = assignment.slot, assignment.work, assignment.chore
        del self._busy[slot]
        self._greeted.pop(slot, None)
        key = work.id if work else chore or slot
        self._losses[key] += 1
        hopeless = self._losses[key] >= MOST_LOSSES
        if work:
            if _NO_MEMORY in cause and assignment.crowd > 1:
                # All trials are lost with the one that Ray ends, so only one alone is to blame.
                self._room, hopeless = min(self._room, assignment.crowd // 2), False
            if hopeless:
                self._keeps_dying(work, slot, cause)
            else:
                self._display.say(f"Lost the worker of {work}; it will go on elsewhere.")
            self._settle(work)
        elif hopeless:
            raise SearchError(
                f"workers keep dying {f'in {chore.name}' if chore else 'at start'}: {cause}"
            )
        elif chore:
            self._chores[slot.device].waiting.appendleft(chore)

    def forget_workers(self) -> None:
        """Every slot is about to get a new worker."""
        self._greeted.clear()

    def tick(self) -> None:
        self._display.refresh()

    def _assign(self, slot: Slot) -> Assignment | None:
        if slot not in self._greeted:
            return Assignment(slot, Greet())
        self._losses.pop(slot, None)
        chores = self._chores.get(slot.device) or self._plan_chores(slot.device)
        if chores.waiting:
            chore = chores.waiting.popleft()
            return Assignment(slot, chore.job, chore=chore)
        if chores.open:
            return None
        if not self._begun:
            present = {other.device for other in self._slots} & self._chores.keys()
            if any(self._chores[device].open for device in present):
                return None
            self._begin()
        if len(self._training()) >= self._room or self._too_early_to_share(slot):
            return None
        work = self._schedule.take()
        self._save_plans()  # Taking may close a cell.
        return Assignment(slot, self._train(work), work) if work else None

    def _too_early_to_share(self, slot: Slot) -> bool:
        """A card whose worker is still starting comes first, but only until a trial has ended."""
        if self._any_ended or not slot.gpu or not self._crowding(slot)[1]:
            return False
        return any(other.gpu and other not in self._greeted for other in self._slots)

    def _training(self) -> list[Assignment]:
        return [assignment for assignment in self._busy.values() if assignment.work]

    def _crowding(self, slot: Slot) -> tuple[bool, int]:
        """GPUs first, and every card gets work before any takes a second trial."""

        def card(slot: Slot) -> tuple[str, str]:
            return slot.node, self._greeted[slot].card if slot in self._greeted else ""

        return slot.device == "cpu", sum(card(a.slot) == card(slot) for a in self._training())

    def _plan_chores(self, device: str) -> _Chores:
        cells = [cell for cell in self._schedule.cells if cell.phase != "done"]
        chores = []
        for cell in {cell.design.model.name: cell for cell in reversed(cells)}.values():
            model, settings = cell.design.model, cell.design.space.even_order[0].settings
            check = CheckEngines(self._task(cell), model, settings)
            chores.append(_Chore(f"checking {model.name}", check, self._differences.append))
        for cell in cells if not self._chores else ():
            points = tuple(point.settings for point in cell.costs.probe_points())
            probe = Probe(self._task(cell), cell.design.model, points)
            chores.append(_Chore(f"timing {cell.design}", probe, cell.costs.add_probe))
        self._chores[device] = _Chores(deque(chores), len(chores))
        return self._chores[device]

    def _begin(self) -> None:
        # Only now, so that a launch that is refused leaves the study's plans as they were.
        self._schedule.start()
        self._begun = True
        gpus = {hello.gpu for hello in self._greeted.values()} - {""}
        self._ledger.about["hardware"] = describe(self._slots, gpus)
        self._display.begin([value for value in self._differences if value is not None])

    def _train(self, work: Work) -> Train:
        cell, need = work.cell, work.need
        slack = self._schedule.slack() if work.optional else math.inf
        self._display.running(work, 0)
        return Train(
            self._task(cell),
            cell.design.model,
            need.point.settings,
            need.seed,
            test=self._test(cell) if work.final else None,
            checkpoint=self._ledger.study.checkpoint(work.id),
            epochs=need.epochs,
            seconds=None if math.isinf(slack) else slack,
        )

    def _task(self, cell: CellSearch) -> Callable[[], Task]:
        return self._share_once(cell, "task", cell.task.without_test)

    def _test(self, cell: CellSearch) -> Callable[[], Split]:
        return self._share_once(cell, "test", lambda: cell.task.splits["test"])

    def _share_once(self, cell: CellSearch, part: str, make: Callable[[], Any]) -> Any:
        if (key := (cell.design.dataset, part)) not in self._shared:
            self._shared[key] = self._share(make())
        return self._shared[key]

    def _trained(self, work: Work, outcome: Outcome) -> None:
        self._crashes.pop(work.cell, None)
        self._ledger.save_outcome(work, outcome)
        self._display.ended(work, outcome)

    def _crashed(self, work: Work, crash: Crash) -> None:
        """Not an outcome, so it is not recorded: the next launch tries again."""
        self._give_up(work, self._explain(crash))

    def _keeps_dying(self, work: Work, slot: Slot, cause: str) -> None:
        if _NO_MEMORY in cause:
            self._trained(
                work, Outcome("out_of_memory", (), {}, 0.0, slot.host, slot.device, cause)
            )
        else:
            self._give_up(
                work, f"its worker died {MOST_LOSSES} times, perhaps for memory ({cause})"
            )

    def _give_up(self, work: Work, cause: str) -> None:
        cell = work.cell
        cell.abandoned.add(work.id)
        crashes = self._crashes.setdefault(cell, [])
        crashes.append(work)
        configs = {crashed.need.point for crashed in crashes}
        if len(crashes) >= MOST_CRASHES or (len(configs) > 1 and not cell.epochs):
            raise SearchError(f"the trials of {cell.design} keep failing: {cause}")
        self.problems.append(f"{work} failed: {cause}")
        self._display.say(self.problems[-1])

    def _explain(self, crash: Crash) -> str:
        if os.environ.get("CPTREE_TRACEBACK"):
            self._display.say(crash.traceback)
        return crash.cause

    def _settle(self, work: Work) -> None:
        self._display.running(work, None)
        self._schedule.settle(work)
        self._save_plans()

    def _save_plans(self) -> None:
        for cell in self._schedule.cells:
            self._ledger.save_plan(cell)
