"""Training and validation curves, as a table and a picture beside the checkpoint."""

import csv
from pathlib import Path

from matplotlib.figure import Figure

AXES = ("step", "seconds")


def write_curves(checkpoint: Path, history: list[dict[str, float]]) -> None:
    columns = list(dict.fromkeys(name for row in history for name in row))
    with checkpoint.with_suffix(".curves.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, columns)
        table.writeheader()
        table.writerows(history)
    names = [name for name in columns if name not in AXES]
    rows = (len(names) + 3) // 4
    figure = Figure((13, 2.6 * rows))
    figure.subplots_adjust(0.05, 0.15 / rows, 0.99, 1 - 0.12 / rows, 0.25, 0.45)
    for number, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, 4, number, title=name, xlabel="step")
        axes.plot(*zip(*[(row["step"], row[name]) for row in history if name in row], strict=True), marker=".")
    figure.savefig(checkpoint.with_suffix(".curves.png"), dpi=80)
