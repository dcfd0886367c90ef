"""The two themes, and what pgterm's colours become in each.

Blue is the policy and the focus, orange is what is being worked on or has just changed, green is
right and red is wrong. On a chart of runs, each variant has a colour of its own.
"""

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

from pgterm.ui.charts.looks import BLUE, COLOURS, GREEN, ORANGE, PINK, RED

# In the order of COLOURS. Each has a contrast of 4.5 or more on its theme's background.
_ON_DARK = ("#56b4f0", "#f2a93b", "#35c79a", "#e08fbd", "#f4764f", "#a3a0f7", "#cfc64a", "#9aa3b2")
_ON_LIGHT = ("#0868ac", "#a85800", "#00785a", "#a8407f", "#c2321a", "#5450c4", "#6f6a00", "#5f6672")

# By whether the theme is dark.
INKS = {
    dark: dict(zip(COLOURS, inks, strict=True))
    for dark, inks in ((True, _ON_DARK), (False, _ON_LIGHT))
}


def _theme(name: str, dark: bool, ink: str, paper: str, surface: str, panel: str) -> Theme:
    inks = INKS[dark]
    return Theme(
        name,
        primary=inks[BLUE],
        secondary=inks[BLUE],
        accent=inks[ORANGE],
        warning=inks[ORANGE],
        error=inks[RED],
        success=inks[GREEN],
        foreground=ink,
        background=paper,
        surface=surface,
        panel=panel,
        dark=dark,
        variables={
            "block-cursor-background": f"{inks[BLUE]} 28%",
            "block-cursor-foreground": ink,
            "block-cursor-blurred-background": f"{ink} 9%",
            "footer-key-foreground": inks[BLUE],
            "footer-background": surface,
        },
    )


DARK = _theme("pgterm-dark", True, "#dde3ee", "#10141b", "#181e28", "#242c3a")
LIGHT = _theme("pgterm-light", False, "#1d222b", "#fdfcf9", "#f0eee7", "#e2dfd5")


def named_colours(theme: Theme) -> TerminalTheme:
    """What a style such as "red" or "green" means under one of the two themes."""

    def rgb(colour: str | None) -> tuple[int, int, int]:
        return Color.parse(colour or "").rgb

    inks = [rgb(INKS[theme.dark][each]) for each in (RED, GREEN, ORANGE, BLUE, PINK, BLUE)]
    paper, ink = rgb(theme.background), rgb(theme.foreground)
    return TerminalTheme(paper, ink, [paper, *inks, ink])
