"""What older releases left unsaid in a header, filled in so that nothing else need know of them."""

from msgspec.structs import replace

from pgterm.config.layers import MOST_LAYERS, spell_layers
from pgterm.store.records import BUILT_IN, USERS, Header

# The time limits of the tasks that had a solved line in format 1.
_LIMITS = {
    "CartPole-v0": 200,
    "CartPole-v1": 500,
    "Acrobot-v1": 500,
    "MountainCar-v0": 200,
    "MountainCarContinuous-v0": 999,
    "FrozenLake-v1": 100,
    "FrozenLake8x8-v1": 200,
}
_ROBOTS = ("Inverted", "HalfCheetah", "Hopper", "Ant", "LunarLander")  # whose limit is 1,000


def migrated(header: Header) -> Header:
    """The header as this release would have written it, for the same run."""
    facts, config = header.environment, header.config
    if not facts or facts.conventions:
        return header
    # Format 1 recorded no task for any environment. Only a faster simulator proves it built in.
    built_in = not facts.task and (header.format > 1 or facts.stepper != "gymnasium")

    # The solved line was recorded even where it was another task's, or out of reach.
    usual_limit = 1000 if config.env.startswith(_ROBOTS) else _LIMITS.get(config.env)
    has_other_limit = header.format == 1 and config.ep_len not in (None, usual_limit)
    has_arguments = bool(config.env_args.keys() - {"render_mode"})
    is_taxi = config.env.startswith("Taxi-") and not facts.source
    solved = None if has_other_limit or has_arguments or is_taxi else facts.solved

    conventions = replace(USERS if facts.task else BUILT_IN, pictures=False)
    layers = spell_layers([("dense", config.layer_size, 1, 1)] * min(config.n_layers, MOST_LAYERS))
    facts = replace(facts, solved=solved, built_in=built_in, conventions=conventions, layers=layers)
    return replace(header, environment=facts)
