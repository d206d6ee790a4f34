"""A row of results, its verdict, and the table and JSON that hold them."""

import json
from dataclasses import asdict, dataclass, field


@dataclass(frozen=True)
class Figure:
    value: float
    setting: str = ""
    runs: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Row:
    work: str
    model: str
    unit: str
    figures: dict[str, Figure]  # "anneal", and what it is compared with
    target: float | None  # for `lead`; None if the row is only reported
    note: str = ""
    rivals: tuple[str, ...] = ()  # the figures that the target is about; none means all the others
    met_otherwise: bool = False

    @property
    def is_speed(self) -> bool:
        return self.unit.endswith("/s")

    @property
    def lead(self) -> float:
        """How many times better anneal is than its best rival; in every unit but speed, less is better."""
        ours = self.figures["anneal"].value
        others = [self.figures[name].value for name in self.rivals or self.figures.keys() - {"anneal"}]
        return ours / max(others) if self.is_speed else min(others) / ours

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        return "met" if self.lead >= self.target or self.met_otherwise else "missed"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def cells(row: Row, engines: list[str]) -> list[str]:
    def show(name: str) -> str:
        figure = row.figures.get(name)
        return "" if figure is None else number(figure.value) + (f" ({figure.setting})" if figure.setting else "")

    notes = [f"{name}: {show(name)}" for name in row.figures if name not in engines] + [row.note]
    target = "" if row.target is None else f"{row.target:.3g}x"
    outcome = [f"{row.lead:.2f}x", target, row.verdict, "; ".join(filter(None, notes))]
    return [row.work, row.model, row.unit, *map(show, engines), *outcome]


def markdown(rows: list[Row], engines: list[str], machine: str) -> str:
    head = ["Work", "Model", "Unit", *engines, "Lead", "Target", "Result", "Notes"]
    table = [head, ["---"] * len(head), *(cells(row, engines) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [" | ".join(map(str.ljust, line, [*widths[:-1], 0])) for line in table]
    legend = "Lead is how many times better anneal is than the best of the others; in ms, MiB and nats, less is better."
    return f"{machine}\n\n" + "".join(f"| {line} |\n" for line in lines) + f"\n{legend}\n"


def as_json(rows: list[Row], machine: str) -> str:
    records = [asdict(row) | {"lead": row.lead, "verdict": row.verdict} for row in rows]
    return json.dumps({"machine": machine, "rows": records}, indent=1) + "\n"
