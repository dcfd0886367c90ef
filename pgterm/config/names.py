"""The words that name an option: pgterm's own, and Stable-Baselines3's and CleanRL's."""

import difflib

from pgterm.config.run import OPTIONS, flag

SWITCHES = ("use_reward_to_go", "use_baseline", "tuned")  # what `configure` takes beside options

# Other programs' names that mean the same. docs/reference/commands.md lists them.
SYNONYMS = {
    "env-id": "env",
    "algo": "estimator",
    "total-timesteps": "total_steps",
    "n-timesteps": "total_steps",
    "gamma": "discount",
    "normalize-advantage": "normalize_advantages",
    "norm-adv": "normalize_advantages",
    "norm-obs": "normalize_observations",
    "norm-reward": "normalize_rewards",
    "lr": "learning_rate",
    "ent-coef": "entropy_bonus",
    "n-envs": "num_envs",
    "n-epochs": "epochs",
    "update-epochs": "epochs",
    "num-minibatches": "minibatches",
    "clip-range": "clip",
    "clip-coef": "clip",
    "clip-range-vf": "value_clip",
    "cg-max-steps": "cg_iterations",
}

_STEPS_OF_EACH = (
    "-b counts the steps of all the environments together: for 128 steps in each of 8, write "
    "--num-envs 8 -b 1024. For minibatches of 64 from those, add --minibatches 16"
)
_MINIBATCH_SIZE = "give their number: for 64 steps each from -b 2048, write --minibatches 32"

# Other programs' options that pgterm lacks, and what to write instead.
_NEAR_MISSES = {
    "n-steps": _STEPS_OF_EACH,
    "num-steps": _STEPS_OF_EACH,
    "minibatch-size": _MINIBATCH_SIZE,
    "vf-coef": "the critic is a network of its own, so its loss has no weight. -blr is its rate",
    "clip-vloss": "write --value-clip with the value of --clip, as in --value-clip 0.2",
    "net-arch": "write --layers, as in --layers 256-256",
    "activation-fn": "write --activation tanh or relu",
    "ortho-init": "write --init orthogonal or uniform",
    "cuda": "write --device cuda",
    "use-sde": "pgterm has no state-dependent exploration. --log-std-init sets the first noise",
}

_NAMES = {
    **SYNONYMS,
    **{word.lstrip("-"): name for name in OPTIONS for word in (*OPTIONS[name].aliases, flag(name))},
    **{name.replace("_", "-"): name for name in (*OPTIONS, *SWITCHES)},
    "rtg": "use_reward_to_go",
}


def _plain(word: str) -> str:
    return word.strip().lstrip("-").replace("_", "-").lower()


def option_named(word: str, cutoff: float = 1.0) -> str | None:
    """The option or switch that a flag or a field's name means. A lower `cutoff` allows typos."""
    closest = difflib.get_close_matches(_plain(word), _NAMES, 1, cutoff)
    return _NAMES[closest[0]] if closest else None


def what_to_write(word: str) -> str | None:
    """Advice, if the word is another program's for something that pgterm puts differently."""
    return _NEAR_MISSES.get(_plain(word).removeprefix("no-"))


def short_name(name: str) -> str:
    """An option's shortest flag, without its dashes."""
    word = OPTIONS[name].short_flag if name in OPTIONS else None
    return (word or flag(name)).lstrip("-")
