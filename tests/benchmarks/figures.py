"""The figures that a run gives, their goals, and a chart of them."""

from collections.abc import Mapping
from html import escape
from typing import NamedTuple


class Goal(NamedTuple):
    title: str
    value: float
    unit: str
    is_limit: bool = False

    def is_met_by(self, figure: float) -> bool:
        return figure <= self.value if self.is_limit else figure >= self.value

    def show(self, figure: float) -> str:
        return f"{figure:,.{0 if self.value >= 100 else 2}f} {self.unit}"

    def __str__(self) -> str:
        return f"{'at most' if self.is_limit else 'at least'} {self.value:,g}"


GOALS = {
    "decode_vs_debezium": Goal("Decoding, against Debezium's parser", 2, "×"),
    "capture_vs_driver": Goal("Catching up, against the bare driver", 0.5, "×"),
    "load_vs_driver": Goal("Loading, against the bare driver", 0.6, "×"),
    "load_vs_dlt": Goal("Loading, against dlt", 4, "×"),
    "query_vs_final": Goal("Querying, against FINAL", 2, "×"),
    "lag_p95_s": Goal("Commit to visible, 95th percentile", 2, "s", is_limit=True),
    "peak_mb": Goal("Largest process", 1000, "MB", is_limit=True),
}
_WIDTH, _LEFT, _LONGEST_BAR, _TOP, _ROW = 800, 296, 360, 44, 46
_MET, _MISSED = "#2b6cb0", "#c05621"


def table(figures: Mapping[str, float]) -> str:
    return "\n".join(
        f"{key:<20}{goal.show(figures[key]):>10}   {goal!s:<15}{'met' if goal.is_met_by(figures[key]) else 'missed'}"
        for key, goal in GOALS.items()
        if key in figures
    )


def chart(figures: Mapping[str, float]) -> str:
    """Each bar is drawn in units of its own goal, so one line marks all the goals."""
    goal_width = _LONGEST_BAR / max(1, *(figures[key] / goal.value for key, goal in GOALS.items()))
    line, bottom = _LEFT + goal_width, _TOP + _ROW * len(GOALS)
    shapes = [f'<rect width="{_WIDTH}" height="{bottom + 30}" fill="white"/>']
    for row, (key, goal) in enumerate(GOALS.items()):
        y, width, is_met = _TOP + _ROW * row, goal_width * figures[key] / goal.value, goal.is_met_by(figures[key])
        shapes += [
            _text(16, y + 12, goal.title),
            _text(16, y + 28, f"goal: {goal}", 'font-size="12" fill="#555"'),
            f'<rect x="{_LEFT}" y="{y + 2}" width="{width:.1f}" height="26" fill="{_MET if is_met else _MISSED}"/>',
            _text(max(_LEFT + width, line) + 8, y + 20, goal.show(figures[key]) + ("" if is_met else ", missed")),
        ]
    shapes += [
        f'<path d="M{line:.1f} {_TOP - 12}V{bottom - 8}" stroke="black" stroke-dasharray="4 3"/>',
        _text(line, _TOP - 18, "goal", 'text-anchor="middle"'),
        _text(16, bottom + 14, "Oracle is simulated: this says nothing of LogMiner's own speed.", 'font-size="12"'),
    ]
    size = f'width="{_WIDTH}" height="{bottom + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    return "\n".join([head, *shapes, "</svg>\n"])


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(text, quote=False)}</text>'
