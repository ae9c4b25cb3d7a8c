"""The colours of the figures. assets/style.css has the same ones for the page around them."""

from dataclasses import dataclass

FONT = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"
# The stages of a wave run through the spectrum in their order, so that they are not mistaken for runs.
STAGE_COLOURS = (
    "#94a0b8", "#5f6f94", "#b79cf2", "#7c6ce0", "#4486d9",
    "#45b8c9", "#58bd8b", "#c3cf62", "#f0a35c", "#e07f8e",
)  # fmt: skip


@dataclass(frozen=True)
class Theme:
    card: str
    text: str
    muted: str
    grid: str
    line: str
    heat: tuple[str, ...]  # from nothing to most
    series: tuple[str, ...]

    @property
    def accent(self) -> str:
        return self.series[0]

    @property
    def heat_scale(self) -> list[tuple[float, str]]:
        return [(index / (len(self.heat) - 1), colour) for index, colour in enumerate(self.heat)]

    def colour(self, index: int) -> str:
        return self.series[index % len(self.series)]


LIGHT = Theme(
    card="#ffffff",
    text="#1b2230",
    muted="#646e82",
    grid="#eef0f4",
    line="#cdd2dc",
    heat=("#f4f5fb", "#c9cffa", "#8f9af2", "#4f5bd5", "#272c85"),
    series=(
        "#4f5bd5", "#e8782a", "#0f9d8a", "#d6408b", "#8f5be8",
        "#c39a00", "#2196d9", "#62a030", "#d64545", "#7a8499",
    ),
)  # fmt: skip
DARK = Theme(
    card="#161a23",
    text="#e6e9f0",
    muted="#929bb0",
    grid="#222836",
    line="#3a4256",
    heat=("#1b202d", "#2e3577", "#4f5bd5", "#8f9af2", "#dde1ff"),
    series=(
        "#8590fa", "#ff9d57", "#35cdb6", "#f573b1", "#bb94ff",
        "#ecc94b", "#5bbcf5", "#96d060", "#f77b7b", "#a0aabf",
    ),
)  # fmt: skip


def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
