"""What the Train tab says: the ways in, and the task, estimator or setting under the cursor."""

from rich.text import Text

from pgterm.config import OPTIONS
from pgterm.envs.catalogue import CATALOGUE, STEP_CAP, Discrete
from pgterm.errors import UsageError, notices_to
from pgterm.features.train.draft import MOST_SEEDS, SEEDS, TUNED, Draft
from pgterm.ui.charts.looks import BLUE, ORANGE
from pgterm.ui.layout import beside, lines, wrapped
from pgterm.ui.render import RenderContext
from pgterm.ui.words import counted, printable

# Each key, what it opens, and the same at more length.
WAYS_IN = (
    ("e", "The exercise", "Guess one REINFORCE update, then see it stage by stage."),
    ("4", "Lessons", "Start here: from one update to PPO and beyond."),
    ("N", "A network learns", "Train a real policy, with a key for each stage of each update."),
    ("r", "Race estimators", "Three estimators over ten seeds each, and a verdict."),
)


def widths_of_ways(width: int) -> list[int]:
    """Each column has room for its name, and an equal share of the rest."""
    names = [len(name) + 4 for _, name, _ in WAYS_IN]
    return [each + max(width - sum(names), 0) // len(names) for each in names]


def ways_in(context: RenderContext) -> Text:
    columns = []
    for (key, name, about), width in zip(WAYS_IN, widths_of_ways(context.width), strict=True):
        heading = Text.assemble((f" {key} ", f"bold reverse {BLUE}"), (f" {name}", "bold"))
        rows = [heading, *wrapped(Text(about), width - 2)]
        columns.append((lines(rows[: context.height]), width))
    return beside(*columns)


def picture_of(env: str, context: RenderContext) -> Text:
    """The task at its start, if it is a built-in one."""
    from pgterm.features.play.stills import stills
    from pgterm.features.play.view import draw_scene

    return draw_scene(stills()[env], context) if env in stills() else Text()


def about_environment(env: str) -> Text:
    if not (entry := CATALOGUE.get(env)):
        how = "Any Gymnasium id trains, and so does module:Id from this folder."
        return Text.assemble((printable(env), "bold"), "  Not built in.\n", (how, "dim"))
    solved = "" if entry.solved is None else f"; solved at a return of {entry.solved:g}"
    if isinstance(entry.actions, Discrete):
        acts = f"picks one of {entry.actions.count} actions"
    else:
        acts = f"sets {counted(entry.actions.size, 'number')} within ±{entry.actions.bound:g}"
    sees = f"one of {entry.inputs} states" if entry.family == "table" else f"{entry.inputs} numbers"
    if entry.picture:
        sees = f"a picture of {'x'.join(map(str, entry.picture))}"
    said = f"\nThe agent sees {sees} and {acts}."
    if entry.time_limit < STEP_CAP:
        said += f" Up to {entry.time_limit:,} steps{solved}."
    return Text.assemble((f"{entry.summary}.", "bold"), said)


def about_estimator(draft: Draft) -> Text:
    method = draft.preview(draft.choice).method
    summary = method.summary
    if draft.choice == TUNED:
        summary = "Settings found by measurement on this environment."
    return Text.assemble(
        (printable(method.name), "bold"),
        (f"  Â_t = {method.formula}\n", ORANGE),
        f"{printable(summary)}\n",
        ("bias ", "dim"),
        method.bias,
        ("   variance ", "dim"),
        method.variance,
    )


def about_setting(name: str) -> Text:
    if name == SEEDS:
        title = SEEDS
        help = "how many runs of each estimator, each with the next random seed"
        allowed = f"1 to {MOST_SEEDS}"
    else:
        option = OPTIONS[name]
        title, help = option.named, option.help
        kinds = {bool: "on or off", dict: "KEY=VALUE, with spaces between", str: "text"}
        kinds[list] = "module:Name(KEY=VALUE), with spaces between"
        allowed = ", ".join(option.choices) or kinds.get(option.kind) or option.allowed
    how = "type a number or press enter to change it; backspace resets"
    return Text.assemble((title, "bold"), f"  {help}\n", (f"{allowed}; {how}", "dim"))


def command_or_mistake(draft: Draft) -> Text:
    """The draft's command line with any notices, or else why it cannot run."""
    heard: list[str] = []
    try:
        with notices_to(heard.append):
            draft.configs()
        command = Text.assemble(("$ ", "dim"), draft.command())
    except UsageError as error:
        return Text(f"! {printable(error)}", "bold red")
    return command.append("".join(f"\n{line}" for line in heard), "yellow")


def about_branch(draft: Draft, context: RenderContext) -> Text:
    """What stands in place of the ways in, while a branch is set up."""
    assert draft.branch
    source = printable(draft.branch.parent.session)
    key = f"bold {BLUE}"
    said = Text.assemble("Change a setting below, and press ", ("s", key), ". ")
    said.append("R", key).append(" drops the branch.")
    said.append(
        f" It trains on from the networks of {source}, and is drawn beside that run.", "dim"
    )
    return lines(wrapped(said, context.width)[: context.height])


def invitation(draft: Draft) -> str:
    if draft.branch:
        return f"A branch after {counted(draft.branch.parent.updates, 'update')}"
    return "New here? Press one of these. Or choose below, and train"
