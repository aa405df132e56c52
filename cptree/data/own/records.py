"""Tables whose format keeps the cells apart: JSON, Parquet, Arrow and xlsx."""

from __future__ import annotations

import io
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cptree.data.messages import cause
from cptree.data.own.header import as_table
from cptree.data.own.names import SENTENCES, Wanted, plain, roles_named, split_in
from cptree.data.own.table import NESTED, TextRow, TextTable
from cptree.errors import InputError


def read_json(path: Path, text: str, wanted: Wanted) -> TextTable:
    """One item a line, or one document that holds them all. An item is an object or a list."""
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    by_line = len(lines) != 1 and all(line.endswith(("}", "},", "]")) for _, line in lines[:1])
    splits: dict[int, str] = {}  # by the item's number
    if by_line and not re.match(r"\s*\[\s*[\[{]", text):
        unit, items = "line", [(n, _decode(path, x.removesuffix(","), n)) for n, x in lines]
    else:
        document = _decode(path, text, 1)
        keyed = _by_split(document)
        splits = {number: key for number, (key, _) in enumerate(keyed, 1)}
        unit, items = "item", list(enumerate([row for _, row in keyed] or _items(document), 1))
    if items and all(isinstance(item, list) for _, item in items):
        table = as_table(
            path, (TextRow(n, list(map(_text, row))) for n, row in items), wanted, unit
        )
        return _with_splits(table, splits) if splits and table.rows else table
    names: dict[str, str] = {}  # Keys that differ in case or spaces are one column.
    objects = []
    for number, item in items:
        if not isinstance(item, dict):
            raise InputError(f'{path}, {unit} {number}: expected an object such as {{"text": …}}')
        cells = item | {"split": splits[number]} if splits else item
        objects.append((number, {names.setdefault(plain(k), k): v for k, v in cells.items()}))
    rows = [TextRow(n, [_text(item.get(name)) for name in names.values()]) for n, item in objects]
    return TextTable(
        path, TextRow(0, list(names.values())), [row for row in rows if row.filled], unit
    )


def _by_split(document: Any) -> list[tuple[str, Any]]:
    """Each row with its key, if the keys are splits. Rows under another key are not dropped."""
    parts = {
        key: rows
        for key, part in (document.items() if isinstance(document, dict) else ())
        if (isinstance(part, list) or split_in(key)) and (rows := _items(part)) not in ([], [part])
    }
    kinds = {type(rows[0]) for key, rows in parts.items() if split_in(key)} & {dict, list}
    return [(key, row) for key, rows in parts.items() if type(rows[0]) in kinds for row in rows]


def _with_splits(table: TextTable, splits: Mapping[int, str]) -> TextTable:
    """As the last column, so that the others keep their numbers. Its name leaves no doubt."""
    width = max(table.width, *(row.width for row in table.rows))

    def longer(row: TextRow, cell: str) -> TextRow:
        return TextRow(row.number, [*(row[k] for k in range(width)), cell])

    rows = [longer(row, splits[row.number]) for row in table.rows]
    return replace(table, header=longer(table.header or TextRow(0, []), "split"), rows=rows)


def _items(document: Any) -> list[Any]:
    """The rows of an array, or of an object as pandas and other programs write one."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    parts = {key: value for key, value in document.items() if isinstance(value, list | dict)}
    tables = {
        key: rows
        for key, rows in parts.items()
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)
    }
    if any(plain(key) in SENTENCES for key in document.keys() - parts.keys()):
        return [document]
    if len(tables) == 1:
        return next(iter(tables.values()))
    if len(parts) < len(document):
        return [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    objects = all(isinstance(part, dict) for part in parts.values())
    if objects and all(key.isdecimal() for part in parts.values() for key in part):
        keys = dict.fromkeys(key for part in parts.values() for key in part)
        return [{name: document[name].get(key) for name in parts} for key in keys]
    if objects or len({len(part) for part in parts.values()}) > 1:
        return list(parts.values()) if objects else [document]
    return [dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)]


def _decode(path: Path, text: str, line: int) -> Any:
    try:
        return json.loads(text, strict=False, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {line + error.lineno - 1}: not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}, line {line}: the JSON is nested too deeply") from None


def read_arrow(path: Path, data: bytes, wanted: Wanted) -> TextTable:
    """Parquet, or Arrow's own format, in which Hugging Face's `save_to_disk` writes."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        if data.startswith((b"ARROW1", b"\xff" * 4)):
            table = (pa.ipc.open_stream if data[0] == 255 else pa.ipc.open_file)(data).read_all()
        else:
            table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
        # Through text, since a float32's 3.6 is 3.5999999 as a Python float.
        columns = [c.cast(pa.string()) if c.type == pa.float32() else c for c in table.columns]
        values = [column.to_pylist() for column in columns]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {cause(error)}") from None
    for k, name in enumerate(table.column_names):
        if not wanted.score_column and (classes := _class_names(table.schema.metadata, name)):
            values[k] = [classes.get(v, v) if isinstance(v, int) else v for v in values[k]]
    rows = (TextRow(n, list(map(_text, row))) for n, row in enumerate(zip(*values, strict=True), 1))
    return TextTable(
        path, TextRow(0, table.column_names), [row for row in rows if row.filled], "row"
    )


def _class_names(metadata: Any, column: str) -> dict[int, str]:
    """Hugging Face stores a class as its number, and the lack of one as -1."""
    with suppress(KeyError, TypeError, ValueError):
        names = json.loads(metadata[b"huggingface"])["info"]["features"][column]["names"]
        return {-1: "", **dict(enumerate(map(str, names)))}
    return {}


def read_workbook(path: Path, data: bytes, wanted: Wanted) -> TextTable:
    """The one sheet that holds a table of sentences."""
    try:
        cells = dict(_sheets(data))
    except Exception as error:  # A damaged workbook raises whatever its zip or XML reader does.
        raise InputError(f"{path} cannot be read as xlsx: {cause(error)}") from None
    sheets = {name: as_table(path, rows, wanted, "row") for name, rows in cells.items()}
    filled = [name for name, table in sheets.items() if table.rows]
    names = [name for name in filled if roles_named(sheets[name].names, wanted)] or filled
    if len(names) > 1:
        raise InputError(
            f"{path} has tables on the sheets {names}; keep one, or save each as a file of a folder"
        )
    if not names:
        return TextTable(path, None, [])
    table = sheets[names[0]]
    skipped = (f"{path.name}: skipped the sheet {name!r}" for name in filled if name != names[0])
    return replace(table, notes=(*table.notes, *skipped))


def _sheets(data: bytes) -> Iterator[tuple[str, list[TextRow]]]:
    import openpyxl

    with io.BytesIO(data) as file, warnings.catch_warnings(action="ignore"):
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
            rows = enumerate(sheet.iter_rows(values_only=True), 1)
            yield sheet.title, [TextRow(number, list(map(_text, row))) for number, row in rows]


def _text(value: Any) -> str:
    if value is None or value != value:  # NaN is how pandas saves an empty cell.
        return ""
    if isinstance(value, list) and len(value) < 2 and not isinstance(next(iter(value), 0), list):
        return _text(value[0]) if value else ""
    if isinstance(value, list) and all(isinstance(x, str) and " " not in x for x in value):
        return NESTED + _text(" ".join(value))
    if isinstance(value, list | dict):
        return NESTED
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    # JSON can spell half a surrogate pair, and Excel spells a carriage return.
    return text.encode(errors="replace").decode().replace("_x000D_", " ")
