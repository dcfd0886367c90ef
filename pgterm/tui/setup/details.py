"""What the set-up screen says about the things that are highlighted."""

from rich.text import Text

from pgterm.config import OPTIONS
from pgterm.config.checks import limits_of, named
from pgterm.envs.catalogue import CATALOGUE
from pgterm.errors import UsageError, notices_to
from pgterm.tui.setup.draft import MOST_SEEDS, SEEDS, TUNED, Draft
from pgterm.views.words import printable


def about_environment(env: str) -> Text:
    if not (entry := CATALOGUE.get(env)):
        how = "Any Gymnasium id trains, and so does module:Id from this folder."
        return Text.assemble((printable(env), "bold"), "  Not built in.\n", (how, "dim"))
    solved = "" if entry.solved is None else f", solved at {entry.solved:g}"
    facts = (
        f"{entry.inputs} inputs, actions {entry.actions}, up to {entry.time_limit} steps{solved}"
    )
    return Text.assemble((entry.id, "bold"), f"  {entry.summary}.\n", (facts, "dim"))


def about_estimator(draft: Draft) -> Text:
    config = draft.preview()
    method = config.method
    summary = (
        "Settings found by measurement on this environment."
        if draft.choice == TUNED
        else method.summary
    )
    return Text.assemble(
        (method.name, "bold"),
        f"  Â_t = {method.formula}\n",
        (f"{summary}\nbias ", "dim"),
        method.bias,
        ("   variance ", "dim"),
        method.variance,
    )


def about_setting(name: str) -> Text:
    if name == SEEDS:
        title, help, allowed = SEEDS, "how many runs, with seeds counting up", f"1 to {MOST_SEEDS}"
    else:
        option = OPTIONS[name]
        title, help = named(name), option.help
        kinds = {bool: "on or off", dict: "KEY=VALUE, with spaces between", str: "text"}
        allowed = ", ".join(option.choices) or kinds.get(option.kind) or limits_of(name)
    how = "type a number or press enter to change it; backspace resets"
    return Text.assemble((title, "bold"), f"  {help}\n", (f"{allowed}; {how}", "dim"))


def command_or_mistake(draft: Draft) -> Text:
    heard: list[str] = []
    try:
        with notices_to(heard.append):
            draft.configs()
        command = Text.assemble(("$ ", "dim"), printable(draft.command()))
    except UsageError as error:
        return Text(f"! {printable(error)}", "bold red")
    return command.append("".join(f"\n{line}" for line in heard), "yellow")
