"""Pictures of the TUI: the manual's, or every screen at three sizes in both themes.

python benchmarks/pictures.py                 writes the manual's into docs/figures
python benchmarks/pictures.py FOLDER [SCENE]  writes all of them there, to look through
"""

import asyncio
import functools
import os
import re
import sys
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))
from tui_driver import tui

FIGURES = Path(__file__).parents[1] / "docs/figures"
SIZES = (80, 24), (120, 36), (200, 55)
WIDE, TALL = 10, 20  # a cell, in pixels
COLLAPSE = "examples/pendulum-collapse"

# The arms of each line-drawing character: up, down, left, right. Capitals are heavy.
ARMS = dict(
    zip(
        "─│┌┐└┘├┤┬┴┼╭╮╰╯━┃┏┓┗┛┣┫┳┻╋╺╸╹╻╴╶╵",
        "lr ud dr dl ur ul udr udl dlr ulr udlr dr dl ur ul LR UD DR DL UR UL UDR UDL DLR ULR UDLR "  # noqa: SIM905
        "R L U D l r u".split(),
        strict=True,
    )
)
BLOCKS = {"▀": (0, 0, 1, 0.5), "▔": (0, 0, 1, 0.125)}
BLOCKS |= {each: (0, 1 - n / 8, 1, 1) for n, each in enumerate("▁▂▃▄▅▆▇█", 1)}
BLOCKS |= {each: (0, 0, n / 8, 1) for n, each in enumerate("▏▎▍▌▋▊▉", 1)}


@functools.cache
def font(bold):
    name = f"DejaVuSansMono{'-Bold' * bold}.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf", name), 16)


def draw_cell(pen, x, y, character, ink, bold):
    """Lines, blocks and braille fill their cells exactly, as a terminal makes them."""
    if 0x2800 <= ord(character) <= 0x28FF:
        for bit, (column, row) in enumerate(zip("00011101", "01201233", strict=True)):
            if ord(character) >> bit & 1:
                left, top = x + 1 + 5 * int(column), y + 1 + 5 * int(row)
                pen.rectangle((left, top, left + 2, top + 2), ink)
    elif character in BLOCKS:
        left, top, right, bottom = BLOCKS[character]
        pen.rectangle(
            (x + left * WIDE, y + top * TALL, x + right * WIDE - 1, y + bottom * TALL - 1), ink
        )
    elif character in ARMS:
        middle, ends = (x + 4, y + 10), {"u": (4, 0), "d": (4, 19), "l": (0, 10), "r": (9, 10)}
        for arm in ARMS[character]:
            end = ends[arm.lower()]
            pen.line((middle, (x + end[0], y + end[1])), ink, 3 if arm.isupper() else 1)
    elif character != " ":
        pen.text((x, y), character, ink, font(bold))


def picture_of(app):
    image = Image.new("RGB", (app.size.width * WIDE, app.size.height * TALL))
    pen, theme = ImageDraw.Draw(image), app.ansi_theme
    for row, strip in enumerate(app.screen._compositor.render_strips()):
        x = 0
        for text, style, _ in strip:
            ink = style.color.get_truecolor(theme) if style.color else theme.foreground_color
            paper = (
                style.bgcolor.get_truecolor(theme, False)
                if style.bgcolor
                else theme.background_color
            )
            ink, paper = (paper, ink) if style.reverse else (ink, paper)
            pen.rectangle((x, row * TALL, x + cell_len(text) * WIDE, (row + 1) * TALL), paper)
            for character in text:
                draw_cell(pen, x, row * TALL, character, ink, bool(style.bold))
                x += cell_len(character) * WIDE
    return image


# Each scene's steps: keys, a :command, ~words to wait for, and a picture's #name.
SCENES = {
    "train": "#train enter space j j space #marked l #settings ? #help escape : l e s s #palette",
    "stepper": "4 enter space space space space #stepper space space #stepped E #explain",
    "race": "r #waiting G ~writes #race ? #keys",
    "eight": "l k space j space j space j space j space j space j space j space l 5 j 3 0 r G "
    "~writes #eight",
    "lessons": "4 j #learn enter #first enter n n #exercise . 3 enter #follow-up escape j enter "
    "enter #points n n n enter #certainty escape j j enter enter #baseline escape j enter n enter "
    "#weights n n #recap escape #progress",
    "proof": "4 G k k k k enter #proof-asked enter n enter space #proof-unrolled n enter n enter "
    "#proof-constant",
    "gaussian": "4 G k k k enter #gaussian-asked enter n enter #gaussian n enter #gaussian-run",
    "optima": "4 G k k enter enter #trapped n enter #blurred escape j enter #loops-asked enter n "
    "enter #discounted n enter #differential",
    "network": "N ~far l l l l l l #play space tab tab ~critic #advantages space space space space "
    "space #step space space space #sum space #adam space m m ~Update #result",
    "sessions": "3 ~pendulum-collapse j j #sessions f2 m i n e #rename",
    "replay": "3 ~pendulum-collapse / p e n d enter enter G [ #collapse v ~sampled #agent v "
    ":all_metrics #metrics :stage ~sampled #stage escape f #branch",
    "maps": "l j j j j s G ~finished #map escape h / 8 x 8 enter G s G ~finished #grid",
    "inspector": "3 ~pendulum-collapse / p e n d enter enter G i W ~long #inspector tab tab "
    "#steps enter ~Observation G #opened",
    "lab": "5 j j j #lab g enter ~guess #guess j j enter #variance",
    "tune": "5 j j enter #untuned left left enter ~fresh #tuned",
}


async def play(scene, size, save):
    async with tui(size=size) as t:
        for step in SCENES[scene].split():
            if step.startswith("~"):
                await t.sees(step[1:])
            elif step.startswith(":") and step != ":":
                await t.command(step[1:])
            elif step.startswith("#"):
                await t.pilot.pause(0.3)
                if step != "#waiting":
                    await t.until(lambda: not re.search(r"\.\.\. [·█]", t.text))
                await save(t, step[1:])
            else:
                await t.press(step)


def everything(folder, scenes):
    folder.mkdir(exist_ok=True)

    async def save(t, name):
        for _ in "dl":
            theme = "dark" if t.app.current_theme.dark else "light"
            picture_of(t.app).save(folder / f"{name}-{t.app.size.width}-{theme}.png")
            t.app.action_toggle_dark()
            await t.pilot.pause(0.2)

    for scene in scenes or SCENES:
        for size in SIZES:
            with tempfile.TemporaryDirectory() as scratch:
                os.chdir(scratch)
                asyncio.run(play(scene, size, save))


def for_the_manual():
    async def save(t, name):
        if name in ("stepper", "race", "step"):
            await t.pilot.pause(3)
            picture_of(t.app).quantize(256, dither=Image.Dither.NONE).save(FIGURES / f"{name}.png")

    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for scene in ("stepper", "race", "network"):
            asyncio.run(play(scene, (120, 36), save))


if __name__ == "__main__":
    os.environ |= {"COLORTERM": "truecolor", "PGTERM_STATE": "state"}
    os.environ.pop("PGTERM_SESSIONS", None)
    if len(sys.argv) > 1:
        everything(Path(sys.argv[1]).absolute(), sys.argv[2:])
    else:
        for_the_manual()
