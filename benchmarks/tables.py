"""Rows of results as Markdown."""


def table(rows):
    def cell(value):
        return (
            (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}")
            if isinstance(value, float)
            else str(value)
        )

    names = list({name: None for row in rows for name in row})
    lines = [names, ["---"] * len(names), *([cell(row.get(n, "")) for n in names] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
