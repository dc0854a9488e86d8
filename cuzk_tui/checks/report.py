"""The findings and the table of circuits, as text."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cuzk_tui.checks.circuits import Verdict
from cuzk_tui.checks.finding import Finding
from cuzk_tui.terminal import printable
from engine.filecoin.circuits import CIRCUITS
from engine.filecoin.sectors import SECTOR_SIZES

_STREAMED = "✓ streamed"
_MARKS = {"ok": ("✓", "green"), "skipped": ("-", "dim"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


def print_report(findings: list[Finding], verdicts: list[Verdict]) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    for finding in findings:
        console.print(Text.assemble(_MARKS[finding.level], f" {finding.check:<11}", printable(finding.found)))
        if finding.fix:
            console.print(Text(" " * 13 + printable(finding.fix), "bold"))
    for table in filter(lambda table: table.rows, (_filecoin_table(verdicts), _circom_table(verdicts))):
        console.print()
        console.print(table)
    console.print()
    provable = ", ".join(printable(each.circuit) for each in verdicts if each.can_prove)
    console.print(f"This host can prove {provable}." if provable else "This host can prove no circuit yet.")
    if any(_cell(each).plain == _STREAMED for each in verdicts):
        console.print(
            "Streamed: the key does not all fit where it is used, "
            "so part of it is fetched again for each proof, which is slower."
        )
    if any(each.fit is None for each in verdicts):
        console.print(
            "`cuzk doctor NAME` or `cuzk doctor --all` tells whether others would fit in its memory."
        )


def _filecoin_table(verdicts: list[Verdict]) -> Table:
    own = [each for each in verdicts if each.circuit in CIRCUITS]
    table = Table("Circuit", *(size.name for size in SECTOR_SIZES), box=None, pad_edge=False)
    for kind in dict.fromkeys(each.circuit.partition("-")[0] for each in own):
        table.add_row(kind, *(_cell(each) for each in own if each.circuit.startswith(f"{kind}-")))
    return table


def _circom_table(verdicts: list[Verdict]) -> Table:
    table = Table("circom circuit", "", box=None, pad_edge=False)
    for each in verdicts:
        if each.circuit not in CIRCUITS:
            cell = Text("✗ bad file", "red") if each.keys == "unusable" else _cell(each)
            table.add_row(Text(printable(each.circuit)), cell)
    return table


def _cell(verdict: Verdict) -> Text:
    if verdict.sample_seconds is not None:
        return Text("✓ proved", "green")
    if verdict.can_prove:
        return Text("✓ yes" if verdict.fit == "resident" else _STREAMED, "green")
    if verdict.keys == "unusable" or verdict.fit == "too large":
        return Text("✗ bad key" if verdict.keys == "unusable" else "✗ too large", "red")
    if verdict.can_prove is None:
        return Text("? not sized", "dim")
    if verdict.keys == "present":
        # Only a host with a device sizes a circuit, so one that was sized has failed its sample.
        return Text("✗ failed" if verdict.fit else "✗ no device", "red")
    return Text("fits, no key", "yellow") if verdict.fit else Text("no key", "dim")
