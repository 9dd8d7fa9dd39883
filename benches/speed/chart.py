"""Draws each row's ratio to its peer."""

import matplotlib.pyplot as plt
from matplotlib.ticker import FixedLocator, NullLocator

STYLES = {"namespaces": ("#0b62a4", "o"), "landlock": ("#d9730d", "s")}


def draw(rows_by_isolation, path):
    """Each row is its name, its peer's name and the ratio."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sandcell", "font.size": 9})
    # Some rows are measured in only one mode.
    peers = {name: peer for rows in rows_by_isolation.values() for name, peer, _ in rows}
    figure, axes = plt.subplots(figsize=(9, 1.2 + 0.3 * len(peers)), layout="constrained")
    for (isolation, rows), shift in zip(rows_by_isolation.items(), (-0.14, 0.14), strict=False):
        colour, marker = STYLES[isolation]
        places = [list(peers).index(name) + shift for name, _, _ in rows]
        axes.scatter([ratio for _, _, ratio in rows], places, 22, colour, marker, label=isolation)
    axes.set_yticks(range(len(peers)), [f"{name} / {peer}" for name, peer in peers.items()])
    axes.set(xscale="log", xlabel="sandcell / peer; left of 1, sandcell is faster or smaller")
    axes.xaxis.set_major_locator(FixedLocator([0.03, 0.1, 0.3, 1, 3, 10]))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
