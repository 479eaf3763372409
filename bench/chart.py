#!/usr/bin/env python3
"""Draw compare.py's speeds beside llama.cpp's own GPU back end. Needs matplotlib.

chart.py figures.json docs/speed.svg
"""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

PANELS = {"generate_tok_s": "Generating", "prompt_tok_s": "Prompt of 512 tokens"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figures", type=Path, help="written by compare.py --json")
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    report = json.loads(args.figures.read_text())
    compared = [row for row in report["rows"] if "gpu" in row["ratios"] and row["group"] != "links"]
    panels = {
        title: [row for row in compared if row["figure"] == name] for name, title in PANELS.items()
    }

    figure = Figure(figsize=(8, 5), layout="constrained")
    heights = [len(rows) for rows in panels.values()]
    all_axes = figure.subplots(len(panels), sharex=True, height_ratios=heights)
    for axes, (title, rows) in zip(all_axes, panels.items(), strict=True):
        bars = axes.barh([row["title"] for row in rows], [row["ratios"]["gpu"] for row in rows])
        axes.bar_label(bars, fmt="%.2fx", padding=3)
        axes.axvline(1, color="black", linewidth=1)
        axes.set_title(title, loc="left")
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(f"Outboard over loopback / llama.cpp on the same {report['gpu']}", size=10)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(args.picture)


if __name__ == "__main__":
    main()
