"""Success rates with their intervals, as a table and as a plot against the size of the bank."""

import json
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.procedures.arms import ARMS
from benchmarks.procedures.world import Game

_NAMES = {
    "none": "No memory",
    "raw": "Raw trajectories",
    "writer": "Writer only",
    "dreamed": "Dreamed",
    "utility": "Dreamed with utility",
}
_TITLES = {"scienceworld": "ScienceWorld", "alfworld": "ALFWorld"}
_STYLES = dict(zip(ARMS, ("#777777x", "#d55e00s", "#e69f00^", "#0072b2o", "#009e73D"), strict=True))


def summarise(scores: Sequence[tuple[Game, float]], guessable: Collection[str]) -> dict:
    """An arm's figures over all games, then over guessable tasks, the others, and each task."""
    labels = dict.fromkeys(game.label for game, _ in scores)
    return _figures([score for _, score in scores]) | {
        "guessable": _figures([score for game, score in scores if game.label in guessable]),
        "unguessable": _figures([score for game, score in scores if game.label not in guessable]),
        "tasks": {label: [s for game, s in scores if game.label == label] for label in labels},
    }


def _figures(scores: Sequence[float]) -> dict:
    from scipy.stats import binomtest

    if not scores:
        return {}
    won = scores.count(1)
    interval = binomtest(won, len(scores)).proportion_ci(method="wilson")
    return {
        "games": len(scores),
        "success": won / len(scores),
        "interval": [float(interval.low), float(interval.high)],
        "score": 100 * fmean(scores),
    }


def table(results: dict) -> str:
    def rate(figures: dict) -> str:
        if not figures:
            return "-"
        low, high = figures["interval"]
        return f"{figures['success']:.1%} ({100 * low:.0f}-{100 * high:.0f})"

    lines = [
        "| Memory | Success | Not guessable | Guessable | Score | Bank tokens | Recall tokens |",
        "|---|---|---|---|---|---|---|",
    ]
    for name in filter(results.__contains__, ARMS):
        arm = results[name]
        recalled = f"{arm['recall_tokens']:,.0f}" if arm.get("recall_tokens") else "-"
        cells = (_NAMES[name], rate(arm), rate(arm["unguessable"]), rate(arm["guessable"]))
        lines.append(
            f"| {' | '.join(cells)} | {arm['score']:.1f} | {arm['tokens']:,} | {recalled} |"
        )
    return "\n".join(lines)


def plot(runs: Sequence[dict], path: Path) -> None:
    """One panel for each run. No memory has no size, so it is a line."""
    from matplotlib.figure import Figure

    sizes = [run[name]["tokens"] for run in runs for name in ARMS[1:] if name in run]
    columns = min(2, len(runs))
    rows = -(-len(runs) // columns)
    figure = Figure(figsize=(4.8 * columns, 3.3 * rows + 0.4), layout="constrained")
    for place, results in enumerate(runs, 1):
        axes = figure.add_subplot(rows, columns, place, xscale="log")
        for name in filter(results.__contains__, ARMS):
            arm, colour, marker = results[name], _STYLES[name][:-1], _STYLES[name][-1]
            success, (low, high) = 100 * arm["success"], arm["interval"]
            if arm["tokens"]:
                errors = [[max(0, success - 100 * low)], [max(0, 100 * high - success)]]
                style = {"fmt": marker, "color": colour, "capsize": 3, "label": _NAMES[name]}
                # Hollow, so that it hides no other arm at the same point.
                hollow = {"fillstyle": "none", "markersize": 9} if name == "utility" else {}
                axes.errorbar(arm["tokens"], success, errors, **style, **hollow)
            else:
                axes.axhline(success, color=colour, linestyle=":", label=_NAMES[name])
        axes.set_title(f"{_TITLES[results['world']]}, {results['protocol']}")
        axes.set(xlabel="Active tokens in the bank", ylabel="Success (%)")
        axes.set_xlim(min(sizes, default=1) / 2, max(sizes, default=1) * 2)
        axes.grid(alpha=0.25)
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3 * columns, frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    picture, *files = map(Path, sys.argv[1:])
    plot([json.loads(file.read_text("utf-8")) for file in files], picture)
