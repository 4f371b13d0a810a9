"""Drawing stacked bars for a phone's screen. Only a child process calls `draw`."""

import io
from dataclasses import dataclass

WIDTH, MARGIN, DPI = 360, 16, 216
"""Lengths are in points, and the picture is as wide as a phone. So 13-point text is legible."""
HEADING, LEGEND_LINE, ROW, BAR = 62, 19, 42, 15
ROOM_FOR_TOTAL = 60


@dataclass(frozen=True)
class Bar:
    label: str
    total: str
    parts: list[int]
    """The bar has one part for each entry of the legend."""


@dataclass(frozen=True)
class Chart:
    title: str
    subtitle: str
    legend: list[tuple[str, str]]
    """Each entry is a label and a colour."""
    bars: list[Bar]


def draw(chart: Chart) -> bytes:
    """Return a PNG. A label stands above its bar, where it has the picture's whole width."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    width, first_row = WIDTH - 2 * MARGIN, HEADING + LEGEND_LINE * len(chart.legend) + MARGIN
    height = first_row + ROW * len(chart.bars) if chart.bars else HEADING + MARGIN
    figure = Figure((WIDTH / 72, height / 72), DPI)
    FigureCanvasAgg(figure)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-MARGIN, WIDTH - MARGIN), ylim=(height, 0))
    axes.set_axis_off()

    def write(x: float, y: float, words: str, size: int = 13, weight: str = "normal") -> None:
        words = " ".join(words.split())[:100]
        # Without `parse_math`, a name with two dollar signs would be read as a formula.
        text = axes.text(x, y, words, size=size, weight=weight, va="center", parse_math=False)
        while text.get_window_extent().width * 72 / DPI > width - x:
            words = words[:-1].rstrip()
            text.set_text(f"{words}…")

    write(0, 22, chart.title, 17, "bold")
    write(0, 44, chart.subtitle)
    longest = max((sum(bar.parts) for bar in chart.bars), default=1)
    scale = (width - ROOM_FOR_TOTAL) / longest
    middles = [first_row + ROW * place + 20 for place in range(len(chart.bars))]
    for place, (label, colour) in enumerate(chart.legend):
        middle = HEADING + LEGEND_LINE * place + 8
        axes.barh(middle, 12, 12, color=colour)
        write(18, middle, label)
        starts = [sum(bar.parts[:place]) * scale for bar in chart.bars]
        lengths = [bar.parts[place] * scale for bar in chart.bars]
        axes.barh(middles, lengths, BAR, starts, color=colour)
    for middle, bar in zip(middles, chart.bars, strict=True):
        write(0, middle - 17, bar.label)
        write(sum(bar.parts) * scale + 5, middle + 1, bar.total, weight="bold")
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=DPI)
    return file.getvalue()
