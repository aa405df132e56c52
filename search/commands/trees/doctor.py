"""`cptree doctor`."""

from __future__ import annotations

import json
from dataclasses import asdict

import click


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(as_json: bool) -> int:
    """Check this machine: versions, each GPU's values against the CPU's, and each device's speed.

    It takes about a minute and downloads nothing. Put its output in a bug report.
    """
    from cptree import doctor

    if not as_json:
        return doctor.main()
    findings = list(doctor.examine())
    ok = all(finding.ok for finding in findings)
    click.echo(json.dumps({"ok": ok, "findings": list(map(asdict, findings))}, indent=2))
    return int(not ok)
