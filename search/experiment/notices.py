"""What a user has probably not meant, though it can be run."""

from __future__ import annotations

from collections.abc import Sequence

from search.experiment.rows import Row
from search.spec.options import Spec
from search.spec.space import Axis, Range


def notices(spec: Spec, rows: Sequence[Row]) -> list[str]:
    tables = [("", spec.axes, rows)]
    for name, axes in spec.grids.items():
        tables.append((f"{name}'s ", axes, [row for row in rows if row.model.name == name]))
    for name, named in spec.named_rows.items():
        tables.append((f"{name}'s ", named.axes, [row for row in rows if row.name == name]))
    lines = [
        owner + line
        for owner, axes, among in tables
        for key, axis in axes.items()
        if among and (line := _unread(key, axis, among))
    ]
    if spec.folds and any(r.model.keys is None and not r.dataset.has_data for r in rows):
        lines.append("cptree has not read this data, so each function must split it by trial.fold.")
    lines += (line for row in rows for line in row.objective.notices)
    return list(dict.fromkeys(lines))


def _unread(key: str, axis: Axis, rows: Sequence[Row]) -> str:
    deaf = [row for row in rows if row.model.spelling(key) not in row.space.axes]
    hint = next((f" {h}" for r in rows if (h := r.model.hints.get(r.model.spelling(key)))), "")
    if len(deaf) == len(rows):
        return f"{key} changes nothing here, so it is ignored.{hint}"
    able = (r for r in deaf if not r.model.family or r.model.spelling(key) in (r.model.keys or ()))
    names = dict.fromkeys(row.name for row in able)
    searched = isinstance(axis, Range) or len(axis) > 1
    return f"{key} is not searched for {', '.join(names)}.{hint}" if names and searched else ""
