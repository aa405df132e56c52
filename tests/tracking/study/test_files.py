import errno
from pathlib import Path

import pytest

from tracking.errors import StudyError
from tracking.study import files


@pytest.mark.parametrize(
    ("winerror", "refusals", "content"),
    [(5, 3, b"new"), (32, 3, b"new"), (5, 999, b"old"), (None, 1, b"old")],
)
def test_a_write_waits_a_while_for_a_reader_on_windows(
    tmp_path, monkeypatch, winerror, refusals, content
):
    def replace(path, target, real=Path.replace):
        if errors:
            raise errors.pop()
        return real(path, target)

    errors = [PermissionError(errno.EACCES, "Access is denied")] * refusals
    errors[0].winerror = winerror
    (record := tmp_path / "record.json").write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(files.time, "sleep", lambda seconds: None)
    if content == b"old":
        with pytest.raises(StudyError, match="Access is denied"):
            files.write_atomically(record, b"new")
    else:
        files.write_atomically(record, b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]
