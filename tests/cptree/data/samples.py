"""Small corpora in the publishers' formats, and ways to prepare a user's file."""

import csv
import io
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cptree.data.prepare import prepare
from cptree.data.request import DataRequest
from cptree.errors import InputError

EXAMPLES = Path(__file__).parents[3] / "examples"


def own(path, **options):
    return prepare(DataRequest(str(path), **{"parser": "balanced", "vectors": "learned"} | options))


def write(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def refusal(function, *args, **options):
    """The message of the input error that the call raises, which must be one line."""
    with pytest.raises(InputError) as caught:
        function(*args, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def nested(tree):
    """A tree as text without labels, such as `((a b) c)`."""
    built = []
    for children, (start, _) in tree.nodes():
        inner = " ".join(built[k] for k in children)
        built.append(f"({inner})" if children else tree.words[start])
    return built[-1]


def trec_files():
    kinds = ["HUM:ind Who is", "LOC:city Where is", "NUM:count How big is"]
    train = [f"{kinds[k % 3]} item{k} ?".encode() for k in range(60)]
    train += [train[0], b"LOC:city Where is a twin\xf0town ?"]
    return {
        "train_5500.label": b"\n".join(train) + b"\n",
        "TREC_10.label": train[1] + b"\n" + train[2],
    }


def trec_dir(folder):
    for name, content in trec_files().items():
        write(folder / "trec" / name, content)
    return folder


def table(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return out.getvalue()


def joined(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def parquet(header, rows):
    out = io.BytesIO()
    pq.write_table(pa.table(dict(zip(header, zip(*rows, strict=True), strict=True))), out)
    return out.getvalue()
