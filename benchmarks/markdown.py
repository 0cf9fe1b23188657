"""Print results as Markdown tables, one row at a time, so that a long run shows its progress."""


def print_header(title: str, *columns: str) -> None:
    """Print a section title and the header of a table."""
    print(f"\n## {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells: str | float | None) -> None:
    """Print a table row. None gives an empty cell, and a number gets at least three significant digits."""
    print("| " + " | ".join(map(_format_cell, cells)) + " |", flush=True)


def format_speedup(ratio: float, target: float, *, force_met: bool = False) -> tuple[str, str, str]:
    """Return the cells for a speedup, its target, and whether it is met. `force_met` overrides the last."""
    return f"{ratio:.2f}×", f"≥ {target:g}×", _format_status(ratio >= target or force_met)


def format_cost_ratio(ratio: float, limit: float) -> tuple[str, str, str]:
    """Return the cells for a cost ratio, its upper limit, and whether the limit is met."""
    return f"{ratio:.3f}×", f"≤ {limit:g}×", _format_status(ratio <= limit)


def _format_status(is_met: bool) -> str:
    return "yes" if is_met else "**no**"


def _format_cell(cell: str | float | None) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    return f"{cell:,.0f}" if cell >= 100 else f"{cell:#.3g}"
