"""The command that checks a set-up."""

import sys
import textwrap
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.options import AsJson, Config, Demo
from gateway.cli.terminal import print_json, say
from gateway.settings import Source

if TYPE_CHECKING:
    from gateway.doctor import Finding

COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "skip": None}


def doctor(
    config: Config = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Check this model, not the configured ones. Repeatable.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Also run a small paid test of each text model.")] = False,
    demo: Demo = False,
    as_json: AsJson = False,
) -> None:
    """Check the settings, credentials, project, store and models. The exit status is 1 if any check fails."""
    import asyncio

    from gateway.doctor import examine
    from gateway.server.demo import emulated

    with emulated(Source(config)) if demo else nullcontext(Source(config)) as source:
        findings = asyncio.run(examine(source, model or [], partial(_consent, demo=demo) if live else None))
    failures = sum(finding.status == "fail" for finding in findings)
    costs = [finding.cost for finding in findings]
    known = sum(filter(None, costs))
    if as_json:
        cost = None if None in costs else known
        print_json({"ok": not failures, "demo": demo, "cost": cost, "checks": [*map(asdict, findings)]})
    else:
        _show(findings)
        spent = f"The calls cost ${known:.6f}." if known else "Nothing was spent."
        if None in costs:
            spent = f"The calls whose price is known cost ${known:.6f}."
        verdict = f"{failures} of {len(findings)} checks failed." if failures else "No check failed."
        say(f"\n{verdict} {'That was the emulator: nothing reached Google.' if demo else spent}", bold=True)
    raise typer.Exit(1 if failures else 0)


def _consent(notice: str, *, demo: bool) -> bool:
    say(f"{notice} With --demo it is free.\n" if demo else f"{notice}\n", err=True)
    return demo or not sys.stdin.isatty() or typer.confirm("Go on?", default=True, err=True)


def _show(findings: list["Finding"]) -> None:
    width = max(len(finding.check) for finding in findings)
    for finding in findings:
        say(f"{finding.status:6}", nl=False, fg=COLOURS[finding.status], bold=True)
        if finding.status != "fail":
            say(f"{finding.check:{width}}  {finding.detail}")
        else:
            say(f"{finding.check:{width}}  {(finding.cause or 'failed').replace('_', ' ')}")
            say(textwrap.indent(finding.detail, " " * 8), dim=bool(finding.fix))
        if finding.fix:  # On one line, so that a command in it can be copied.
            say(f"        Fix: {finding.fix}")
