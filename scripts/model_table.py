#!/usr/bin/env python3
"""Write the tables of docs/models.md from the report of a test run.

    make test && scripts/model_table.py build/pytest.xml

A family or type whose tests did not all pass is listed as such.
"""

import argparse
import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

PAGE = Path(__file__).resolve().parents[1] / "docs/models.md"


@dataclass
class Runs:
    """What the tests of one family or type recorded."""

    values: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    outcome: str = "passes"

    def text(self, name: str) -> str:
        return ", ".join(dict.fromkeys(self.values[name]))

    def largest(self, name: str) -> str:
        return f"{max(map(float, self.values[name])):.2g}" if self.values[name] else ""


def read_runs(report: Path, subject: str) -> dict[str, Runs]:
    found: defaultdict[str, Runs] = defaultdict(Runs)
    for case in ElementTree.parse(report).iter("testcase"):
        recorded = {p.attrib["name"]: p.attrib["value"] for p in case.iter("property")}
        if subject not in recorded:
            continue
        runs = found[recorded[subject]]
        if "mix" in recorded and "error" in recorded:
            recorded["mix error"] = recorded.pop("error")
        for name, value in recorded.items():
            runs.values[name].append(value)
        if any(case.find(tag) is not None for tag in ("failure", "error", "skipped")):
            runs.outcome = "**does not pass**"
    if not found:
        sys.exit(f"{report} holds no test of a {subject}")
    return found


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))


def family_table(report: Path) -> str:
    rows = []
    for title, runs in read_runs(report, "family").items():
        quantised = f"{runs.largest('mix error')} in {runs.text('mix')}" if runs.text("mix") else ""
        figures = [runs.largest("splits"), runs.largest("error"), quantised]
        rows.append([title, runs.text("features"), *figures, runs.outcome])
    return table(["family", "what it needs", "splits", "error", "quantised", "test"], rows)


def type_table(report: Path) -> str:
    rows = [
        [name, runs.largest("splits"), runs.largest("error"), runs.outcome]
        for name, runs in read_runs(report, "type").items()
    ]
    return table(["type", "splits", "error", "test"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("report", type=Path, help="written by pytest --junitxml")
    report = parser.parse_args().report
    try:
        tables = {"family": family_table(report), "type": type_table(report)}
    except (OSError, ElementTree.ParseError) as error:
        sys.exit(f"cannot read {report}: {error}")
    page = PAGE.read_text()
    for first_column, text in tables.items():
        old = re.search(rf"(?m)^\| {first_column} \|.*\n(\|.*\n)*", page)
        if old is None:
            sys.exit(f"{PAGE} has no table whose first column is '{first_column}'")
        page = page.replace(old[0], text)
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
