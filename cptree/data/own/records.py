"""Tables whose format keeps the cells apart: JSON Lines, Parquet and xlsx."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cptree.data.messages import cause
from cptree.data.own.names import Wanted, plain
from cptree.data.own.table import NESTED, Row, Table, as_table
from cptree.errors import InputError


def read_json(path: Path, text: str) -> Table:
    """One object a line, or one array of objects."""
    unit = "item" if text.lstrip().startswith("[") else "line"
    if unit == "item":
        items = list(enumerate(_decode(path, text, 1), 1))
    else:
        lines = enumerate(text.split("\n"), 1)
        items = [
            (n, _decode(path, line.strip().removesuffix(","), n))
            for n, line in lines
            if line.strip()
        ]
    names: dict[str, str] = {}  # Keys that differ in case or spaces are one column.
    objects = []
    for number, item in items:
        if not isinstance(item, dict):
            raise InputError(f'{path}, {unit} {number}: expected an object such as {{"text": …}}')
        objects.append((number, {names.setdefault(plain(k), k): v for k, v in item.items()}))
    rows = [Row(n, [_text(item.get(name)) for name in names.values()]) for n, item in objects]
    return Table(path, Row(0, list(names.values())), [row for row in rows if row.filled], unit)


def _decode(path: Path, text: str, line: int) -> Any:
    try:
        return json.loads(text, strict=False, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {line + error.lineno - 1}: not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}, line {line}: the JSON is nested too deeply") from None


def read_parquet(path: Path) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            table = file.read()
        # Through text, since a float32's 3.6 is 3.5999999 as a Python float.
        columns = [c.cast(pa.string()) if c.type == pa.float32() else c for c in table.columns]
        values = [column.to_pylist() for column in columns]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {cause(error)}") from None
    rows = (Row(n, list(map(_text, row))) for n, row in enumerate(zip(*values, strict=True), 1))
    return Table(path, Row(0, table.column_names), [row for row in rows if row.filled], "row")


def read_workbook(path: Path, wanted: Wanted) -> Table:
    """The one sheet that holds a table of sentences."""
    try:
        sheets = {name: as_table(path, rows, wanted, "row") for name, rows in _sheets(path)}
    except Exception as error:  # A damaged workbook raises whatever its zip or XML reader does.
        raise InputError(f"{path} cannot be read as xlsx: {cause(error)}") from None
    filled = [name for name, table in sheets.items() if table.rows]
    names = [name for name in filled if sheets[name].header] or filled
    if len(names) > 1:
        raise InputError(
            f"{path} has tables on the sheets {names}; keep one, or save each as a file of a folder"
        )
    if not names:
        return Table(path, None, [])
    table = sheets[names[0]]
    skipped = (f"{path.name}: skipped the sheet {name!r}" for name in filled if name != names[0])
    return replace(table, notes=(*table.notes, *skipped))


def _sheets(path: Path) -> Iterator[tuple[str, list[Row]]]:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
            rows = enumerate(sheet.iter_rows(values_only=True), 1)
            yield sheet.title, [Row(number, list(map(_text, row))) for number, row in rows]


def _text(value: Any) -> str:
    if value is None or value != value:  # NaN is how pandas saves an empty cell.
        return ""
    if isinstance(value, list | dict):
        return NESTED
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    # JSON can spell half a surrogate pair, and Excel spells a carriage return.
    return text.encode(errors="replace").decode().replace("_x000D_", " ")
