"""Results as Markdown, with the columns aligned for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from igl_dist.bench.report import Row

ABSENT = "-"
NEVER = "never"


def number(value: float, heading: str = "") -> str:
    """Three figures, or more where they tell accuracies apart."""
    if "accuracy" in heading or "reuse" in heading:
        return f"{value:.2f}"
    if "R2" in heading or heading.endswith("score"):
        return f"{value:.4f}"
    size = abs(value)
    if size >= 1e7 or 0 < size < 1e-4:
        mantissa, exponent = f"{value:.2e}".split("e")
        return f"{mantissa}e{int(exponent)}"
    return f"{value:,.0f}" if size >= 99.95 or value == int(value) else f"{value:#.3g}"


def cell(value: Any, heading: str = "") -> str:
    if isinstance(value, Mapping) and "median" in value:
        if value["low"] is None:
            return NEVER if "seconds" in heading else ABSENT
        median, low, high = (
            NEVER if value[name] is None else number(value[name], heading)
            for name in ("median", "low", "high")
        )
        return median if low == high else f"{median} ({low} to {high})"
    if value is None:
        return ABSENT
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return number(value, heading)
    return " ".join(str(value).split()).replace("|", "\\|")


def table(rows: Sequence[Row]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [
        headings,
        *([cell(row.get(name), row.get("measure", name)) for name in headings] for row in rows),
    ]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def describe_outcome(name: str, outcome: Mapping[str, Any]) -> str:
    blocks = [f"## {name}", "Unfinished." * (outcome["status"] == "unfinished")]
    if "reason" in outcome:
        blocks.append(f"{outcome['status'].capitalize()}: {outcome['reason']}")
        outcome = {"tables": {}, "checks": {}, "notes": [], **outcome}
    blocks += [f"{title}\n\n{table(rows)}" for title, rows in outcome["tables"].items()]
    checks = [f"- {'ok' if passed else 'FAILED'}: {check}" for check, passed in outcome["checks"].items()]
    return "\n\n".join(filter(None, [*blocks, *outcome["notes"], "\n".join(checks)]))


def describe_results(results: Mapping[str, Any]) -> str:
    machine = results["machine"]
    host = f"{machine['cpu']}, {machine['threads']} of {machine['cores']} cores"
    header = [
        f"{machine['gpu']}; {host}" if machine["gpu"] else host,
        ", ".join(f"{name} {version}" for name, version in machine["versions"].items()),
        "Repeats are shown as median (lowest to highest). The JSON has every value and config.",
    ]
    outcomes = (describe_outcome(name, outcome) for name, outcome in results["benchmarks"].items())
    return "\n\n".join(["\n".join(header), *outcomes])
