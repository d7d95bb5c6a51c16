"""Turn recorded results into a table and a chart."""


def ratio(row):
    """Return the fastest peer, and its time over ours."""
    peer = min(row["peers"], key=lambda name: row["peers"][name]["seconds"])
    return peer, row["peers"][peer]["seconds"] / next(iter(row["ours"].values()))["seconds"]


def _ms(entry):
    rounded = float(f"{entry['seconds'] * 1e3:.3g}")
    return f"{rounded:g}"


def _pair(ours, theirs, field, form):
    return " / ".join("-" if side[field] is None else format(side[field], form) for side in (ours, theirs))


def table(rows):
    """One Markdown table for each suite."""
    lines = []
    for suite in dict.fromkeys(row["suite"] for row in rows):
        chosen = [row for row in rows if row["suite"] == suite]
        names = list(dict.fromkeys(name for row in chosen for name in row["ours"]))
        head = ["work", *(f"{name}, ms" for name in names), "fastest peer, ms", "ratio", "target", "peak MiB", "wrong"]
        lines += [f"### {suite}", "", "| " + " | ".join(head) + " |", "|---" * len(head) + "|"]
        for row in chosen:
            peer, times = ratio(row)
            ours, theirs = next(iter(row["ours"].values())), row["peers"][peer]
            cells = [row["label"], *(_ms(row["ours"][name]) if name in row["ours"] else "-" for name in names)]
            cells += [
                f"{peer} {_ms(theirs)}",
                f"**{times:.1f}x**",
                f"{row['target']:g}x" + " missed" * (times < row["target"]) if row["target"] else "-",
            ]
            cells += [_pair(ours, theirs, "peak_mib", ".0f"), _pair(ours, theirs, "wrong", ".0%")]
            lines.append("| " + " | ".join(cells) + " |")
        lines.append("")
    return "\n".join(lines)


def chart(rows, title, path):
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 1.2 + 0.18 * len(rows)), layout="constrained")
    axes, suites = figure.subplots(), list(dict.fromkeys(row["suite"] for row in rows))
    for colour, suite in enumerate(suites):
        places = [at for at, row in enumerate(rows) if row["suite"] == suite]
        peers, ratios = zip(*(ratio(rows[at]) for at in places), strict=True)
        axes.barh(
            places,
            [value - 1 for value in ratios],
            left=1,
            color=colormaps["tab20"](2 * colour % 20 + colour // 10),
            label=suite,
        )
        for at, value, peer in zip(places, ratios, peers, strict=True):
            clear = 1.05 * max(1, value, rows[at]["target"] or 1)
            axes.text(clear, at, f"{value:.1f}x {peer}", va="center", fontsize=7)
    axes.plot([row["target"] or float("nan") for row in rows], range(len(rows)), "k|", label="target")
    axes.set_yticks(range(len(rows)), [row["label"] for row in rows], fontsize=7)
    ratios = [ratio(row)[1] for row in rows]
    axes.set(xscale="log", xlim=(0.9 * min(1, *ratios), 2.5 * max(ratios)), ylim=(len(rows), -1))
    axes.set(title=title, xlabel="times as fast as the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}x" if f"{x:e}"[0] in "25" else "")
    figure.legend(loc="outside right upper", fontsize=8)
    figure.savefig(path, dpi=110)
