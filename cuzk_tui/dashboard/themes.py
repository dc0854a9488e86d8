"""The colours. Panels name a role, such as "good", and the theme says what that looks like."""

import functools

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

HUES, HEATS = 8, 8
_FADE = 0.35

DARK = Theme(
    "cuzk-dark",
    primary="#6cb6ff",
    secondary="#b79cff",
    accent="#4fd6d0",
    success="#5fd38d",
    warning="#f2c55c",
    error="#ff7b86",
    foreground="#d7dde8",
    background="#0f131a",
    surface="#171d28",
    panel="#232c3b",
    variables={"frame": "#39455a", "quiet": "#8591a6"},
)
LIGHT = Theme(
    "cuzk-light",
    primary="#0b62c4",
    secondary="#7142c9",
    accent="#087f80",
    success="#177a3f",
    warning="#946200",
    error="#c62838",
    foreground="#1f2733",
    background="#fbfbf9",
    surface="#f0f1f2",
    panel="#dfe4ec",
    dark=False,
    variables={"frame": "#b4bdca", "quiet": "#5f6b7d"},
)
_JOB_HUES = {
    True: ("#6cb6ff", "#f5a962", "#5fd38d", "#b79cff", "#e8d26b", "#4fd6d0", "#f591c8", "#a8c96a"),
    False: ("#0b62c4", "#b85a00", "#177a3f", "#7142c9", "#85700a", "#087f80", "#b8327f", "#56750f"),
}


class Palette(dict[str, Style]):
    """The style of each list of roles, worked out when it is first met."""

    def __init__(self, is_dark: bool, is_raised: bool, is_faded: bool, has_colour: bool) -> None:
        theme = DARK if is_dark else LIGHT
        self._has_colour, background = has_colour, theme.surface if is_raised else theme.background
        self._roles = {"cursor": Style(bold=True, bgcolor=theme.panel)}
        for name, colour in _colours(theme).items():
            style = Style(color=_blend(colour, background, _FADE * is_faded))
            self._roles[name] = style
            self._roles[f"{name}.strong"] = style + Style(bold=True)
            self._roles[f"{name}.tag"] = style + Style(reverse=True)
        self._base = self._roles["plain"] + Style(bgcolor=background)

    def __missing__(self, roles: str) -> Style:
        names, _, action = roles.partition("@")
        style = Style.chain(self._base, *(self._roles[name] for name in names.split()))
        style = style if self._has_colour else style.without_color
        self[roles] = style + Style(meta={"@click": action}) if action else style
        return self[roles]


palette = functools.cache(Palette)


def _colours(theme: Theme) -> dict[str, str | None]:
    colours = {
        "plain": theme.foreground,
        "quiet": theme.variables["quiet"],
        "faint": theme.variables["frame"],
        "info": theme.primary,
        "violet": theme.secondary,
        "teal": theme.accent,
        "good": theme.success,
        "warn": theme.warning,
        "bad": theme.error,
    }
    for number, hue in enumerate(_JOB_HUES[theme.dark]):
        colours[f"job{number}"] = hue
        colours[f"job{number}.odd"] = _blend(hue, theme.background, 0.25)
    low = _blend(theme.primary, theme.background, 0.55)
    return colours | {f"heat{step}": _blend(low, theme.accent, step / (HEATS - 1)) for step in range(HEATS)}


def job_role(number: int, partition: int | None = None) -> str:
    """Neighbouring partitions differ in shade."""
    return f"job{number % HUES}" + ".odd" * ((partition or 0) % 2)


def _blend(first: str | None, second: str | None, share: float) -> str:
    return Color.parse(first or "").blend(Color.parse(second or ""), share).hex
