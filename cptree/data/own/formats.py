"""Tell a file's format from its content, since names such as `.txt` tell little."""

from __future__ import annotations

import re
from pathlib import Path

from cptree.data.cache import reading
from cptree.data.own.delimited import read_delimited
from cptree.data.own.encoding import read_text
from cptree.data.own.names import Wanted, roles_named
from cptree.data.own.records import read_json, read_parquet, read_workbook
from cptree.data.own.table import Table
from cptree.data.own.treebank import Treebank, is_treebank, read_treebank
from cptree.errors import InputError

_TREEBANKS = (".mrg", ".ptb", ".penn", ".tree", ".trees")
_JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = ("", ".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq", ".xlsx", *_JSON, *_TREEBANKS)
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "is an old or encrypted Excel file; save it as xlsx or CSV",
    b"\x1f\x8b": "is compressed; unpack it first",
}


def read_file(path: Path, wanted: Wanted) -> Table | Treebank:
    with reading(path), path.open("rb") as file:
        start = file.read(4)
    for magic, what in _UNREAD.items():
        if start.startswith(magic):
            raise InputError(f"{path} {what}")
    suffix = path.suffix.lower()
    if start == b"PAR1" or suffix in (".parquet", ".pq"):
        return read_parquet(path)
    if start == b"PK\x03\x04" or suffix == ".xlsx":
        return read_workbook(path, wanted)
    text = read_text(path)
    if suffix in _JSON or re.match(r'\s*+(\[\s*)?\{\s*["}]', text):
        return read_json(path, text)
    has_header = roles_named(re.split("[\t,;|]", text.lstrip().partition("\n")[0]), wanted) == 2
    if suffix in _TREEBANKS or (not has_header and is_treebank(text)):
        return read_treebank(path, text)
    return read_delimited(path, text, wanted)
