"""One small data set, and the formats in which it may be saved."""

import gzip
import json

from cptree.data.own.dataset import read_dataset
from cptree.data.request import DataRequest
from tests.cptree.data.samples import joined, nested, parquet, table, workbook, write

THINGS = ("soup", "room", "bread", "garden", "waiter", "view")
TRAITS = ("fine", "poor", "lovely", "grim", "superb", "dire", "fresh", "stale")
ROWS = [
    [f"our {thing} was {trait}", ("good", "bad")[k % 2]]
    for thing in THINGS
    for k, trait in enumerate(TRAITS)
]


def objects(header, rows):
    return [dict(zip(header, row, strict=True)) for row in rows]


GRIDS = {
    "csv": table,
    "tsv": joined,
    "txt": lambda rows: table(rows, delimiter=";"),
    "csv.gz": lambda rows: gzip.compress(table(rows).encode()),
    "xlsx": lambda rows: workbook(data=rows),
}
"""Those that can do without a header."""

FORMATS = GRIDS | {
    "jsonl": lambda rows: "\n".join(map(json.dumps, objects(rows[0], rows[1:]))),
    "json": lambda rows: json.dumps(objects(rows[0], rows[1:])),
    "parquet": lambda rows: parquet(rows[0], rows[1:]),
}


def saved(folder, form, rows, name="data"):
    return write(folder / f"{name}.{form}", FORMATS[form](rows))


def read(path, **options):
    return read_dataset(DataRequest(str(path), **options))


def rows_of(corpus, *splits):
    """As they would stand in a clean file, in alphabetical order."""
    return sorted(
        [*(s if isinstance(s, str) else nested(s) for s in example.sentences), example.target]
        for name in splits or corpus.splits
        for example in corpus.splits[name]
    )


def warnings_of(corpus):
    return " ".join(note for note in corpus.notes if note.startswith("Warning"))
