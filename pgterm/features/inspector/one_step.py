"""One step of a real update, on the stepper's worksheet."""

import math

from pgterm.features.inspector.records import OpenedStep
from pgterm.ui.worksheet import ProbabilityBars, Stage, Term, Worksheet, plain, signed

STAGES = 8
_MOST_INPUTS_NAMED = 8

FIGURES = {
    "logits": "The network's outputs: a score for each action, computed from the observation.",
    "π(a|s)": "The probability of the action in this state. For a continuous one, its density.",
    "Â": "The advantage: how much better than expected things went after this action.",
    "∇ ln π": "The gradient of the log-probability along each output. Backpropagation carries it "
    "on to every weight.",
    "N": "The number of steps in the batch. The update follows the mean of their terms.",
    "effect": "How fast ln π(a|s) would change if the weights followed the batch's gradient.",
}


def why_it_moved(opened: OpenedStep) -> str:
    """What the update did to this action's probability, and why that may defy its advantage."""
    step = opened.step
    own = opened.own_effect
    others = opened.others_effect
    advantage = step.normalised_advantage
    moved = step.probability_after - step.probability
    if not moved:
        return "The update left this action as likely as it was."
    sign, way = "positive" if advantage > 0 else "negative", "more" if moved > 0 else "less"
    if advantage * moved > 0:
        return (
            f"Its advantage was {sign}, and it became {way} likely. That is not promised: all "
            f"{opened.batch_steps:,} steps share the same weights."
        )
    start = f"Its advantage was {sign if advantage else 'zero'}, yet it became {way} likely."
    if (own + others) * moved > 0:
        return (
            f"{start} All steps share the weights, so what the other {opened.batch_steps - 1:,} "
            "taught in similar states outweighed it."
        )
    return (
        f"{start} The batch's gradient favoured the other way, but a step is not the gradient: it "
        "is rescaled, may carry momentum from earlier batches, and can overshoot."
    )


def _observed(opened: OpenedStep) -> str:
    parts = [f"a picture of {opened.picture}"] if opened.picture else []
    if opened.step.observation:
        parts.append(_numbers_observed(opened))
    if opened.remembers:
        parts.append("its memory of the episode so far")
    return ", and ".join(parts)


def _numbers_observed(opened: OpenedStep) -> str:
    numbers = opened.step.observation
    if len(numbers) > _MOST_INPUTS_NAMED and set(numbers) == {0, 1}:
        lit = [str(index) for index, each in enumerate(numbers) if each]
        more = " and others" if len(lit) > _MOST_INPUTS_NAMED else ""
        return f"1 at input {', '.join(lit[:_MOST_INPUTS_NAMED])}{more}, and 0 at the rest"
    pairs = list(zip(opened.inputs, numbers, strict=True))[:_MOST_INPUTS_NAMED]
    more = f", and {len(numbers) - len(pairs)} more" if len(numbers) > len(pairs) else ""
    return ", ".join(f"{name} = {value:.3g}".replace("-", "−") for name, value in pairs) + more


def _softmax_stages(opened: OpenedStep, a: int) -> tuple[list[Stage], Stage]:
    """The stages from the outputs to the action, and the stage of the gradient."""
    name = opened.names[a]
    p = opened.distribution[a]
    first = [
        Stage(
            "logits",
            [plain(x) for x in opened.outputs],
            [],
            f"A network of {opened.weights:,} weights θ computes a score, or logit, for each "
            "action from the observation.",
        ),
        Stage(
            "softmax π",
            [plain(x) for x in opened.distribution],
            [f"π({name}|s) = {plain(p)}"],
            "The softmax turns the logits into probabilities that add up to 1.",
        ),
        Stage(
            "action taken",
            ["●" if each else "" for each in opened.action],
            [f"{name} was drawn"],
            "Only this action's outcome is seen.",
        ),
    ]
    moral = (
        "Along the logits it is 1 − π for the action taken and −π for each other. "
        "Backpropagation carries that on to every weight."
    )
    working = [f"1 − {plain(p)} = {signed(opened.gradient[a])}"]
    return first, Stage("∇ ln π", [signed(x) for x in opened.gradient], working, moral)


def _gaussian_stages(opened: OpenedStep) -> tuple[list[Stage], Stage]:
    mean, std, action = opened.outputs[0], opened.distribution[0], opened.action[0]
    first = [
        Stage(
            "mean μ",
            [plain(x) for x in opened.outputs],
            [],
            f"For a continuous action, a network of {opened.weights:,} weights θ computes a mean "
            "from the observation, in place of logits.",
        ),
        Stage(
            "std σ",
            [plain(x) for x in opened.distribution],
            [],
            "The policy is a Gaussian around that mean. Its standard deviation is learnt too.",
        ),
        Stage(
            "action taken",
            [plain(x) for x in opened.action],
            [f"{signed((action - mean) / std)} σ from the mean"],
            "The action was drawn from that Gaussian, and is shown before any clipping.",
        ),
    ]
    moral = "It points from the mean towards the action. Backpropagation carries it to the weights."
    working = [f"(a − μ) / σ² = {signed(opened.gradient[0])}"]
    return first, Stage("∇ ln π", [signed(x) for x in opened.gradient], working, moral)


def _mixed_stages(opened: OpenedStep) -> tuple[list[Stage], Stage]:
    """The stages for an action that has both continuous and discrete parts."""
    (outputs, spread, taken), gradient = _gaussian_stages(opened)
    marks = ["●" if each else "" for each in opened.action[opened.means :]]
    first = [
        Stage(
            "μ, logits",
            outputs.cells,
            [],
            f"A network of {opened.weights:,} weights θ computes a mean for each continuous part "
            "of the action, and a logit for each alternative of the others.",
        ),
        Stage(
            "σ, softmax π",
            spread.cells,
            [],
            "A mean has a Gaussian around it, and the softmax turns logits into probabilities.",
        ),
        Stage(
            "action taken",
            [*taken.cells[: opened.means], *marks],
            [],
            "Each part is drawn by itself, so their log-probabilities add up.",
        ),
    ]
    moral = "Along a mean it is (a − μ) / σ². Along a logit it is 1 − π if taken, and else −π."
    return first, Stage("∇ ln π", gradient.cells, [], moral)


def worksheet(opened: OpenedStep, stages: int = STAGES) -> Worksheet:
    """The step's worksheet. Its last stage is what the whole update did."""
    step = opened.step
    advantage = opened.step.normalised_advantage
    a = 0 if opened.means else opened.action.index(1)
    if not opened.means:
        first, gradient = _softmax_stages(opened, a)
        updated = "new π"
    elif opened.means == len(opened.names):
        first, gradient = _gaussian_stages(opened)
        updated = "new μ"
    else:
        first, gradient = _mixed_stages(opened)
        updated = "new μ, π"
    along = opened.gradient[a]
    rescaled = not math.isclose(advantage, step.advantage, rel_tol=1e-4)

    def under_action(value: float) -> list[str]:
        return [plain(value) if at == a else "" for at in range(len(opened.names))]

    later = [
        Stage(
            "ln π(a|s)",
            under_action(opened.log_probability),
            [f"ln {plain(step.probability)} = {plain(opened.log_probability)}"],
            "The log-probability of the action taken. Raising it makes the action likelier here.",
        ),
        gradient,
        Stage(
            "advantage Â",
            under_action(advantage),
            [f"{plain(step.advantage)}, normalised to {plain(advantage)}"] if rescaled else [],
            "The estimator's verdict on this action. In plain REINFORCE it is G − b.",
        ),
        Stage(
            "Â · ∇ ln π",
            [signed(advantage * each) for each in opened.gradient],
            [f"{plain(advantage)} × {signed(along)} = {signed(advantage * along)}"],
            f"This step's term. The update follows the mean of all {opened.batch_steps:,} steps' "
            "terms.",
        ),
        Stage(
            updated,
            [plain(x) for x in opened.after],
            [
                f"π(a|s): {plain(step.probability)} → {plain(step.probability_after)}",
                f"its effect {opened.own_effect:+.2g}, the others' {opened.others_effect:+.2g}",
            ],
            why_it_moved(opened),
        ),
    ]
    rule = [
        Term("θ"),
        Term("←"),
        Term("θ", lit_at=(1,)),
        Term("+"),
        Term("α"),
        Term("·"),
        Term("1/N", f"1/{opened.batch_steps}", lit_at=(STAGES,)),
        Term("Σ", lit_at=(STAGES,)),
        Term("Â", plain(advantage), known_from=6, lit_at=(6, 7)),
        Term("·"),
    ]
    rules = []  # with the whole gradient if it is short, and otherwise with the action's entry
    for entries in [opened.gradient, [along]] if 1 < len(opened.gradient) <= 3 else [[along]]:
        numbers = ", ".join(f"{x + 0.0:+.2f}".replace("-", "−") for x in entries)
        rules.append([*rule, Term("∇ ln π(a|s)", f"[{numbers}]", 5, (2, 3, 4, 5, 7))])
    names = [name.replace("action ", "a") for name in opened.names]
    bars = ProbabilityBars(names, opened.distribution, opened.after, a, STAGES)
    return Worksheet(
        f"Episode {step.episode}, step {step.t}",
        f"Observation s: {_observed(opened)}.",
        rules,
        names,
        [*first, *later][:stages],
        taken=a,
        picture=None if opened.means else bars.draw,
    )
