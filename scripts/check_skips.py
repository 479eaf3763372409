#!/usr/bin/env python3
"""Fail if JUnit reports hold a test that did not run, unless its name allows that."""

import argparse
import re
import sys
from pathlib import Path
from xml.etree import ElementTree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+")
    parser.add_argument("--allow", metavar="REGEX", help="names that may skip, in either case")
    args = parser.parse_args()
    faults = []
    for report in args.reports:
        cases = list(ElementTree.parse(report).iter("testcase"))
        if not cases:
            faults.append(f"{report} holds no test")
        for case in cases:
            name = case.get("name", "").split("#")[0].strip()  # ctest appends the parameter's dump.
            skipped = case.find("skipped") is not None or case.get("status") == "disabled"
            if skipped and not (args.allow and re.search(args.allow, name, re.IGNORECASE)):
                faults.append(f"skipped, but should have run: {name}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
