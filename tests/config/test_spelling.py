from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

import pgterm
from pgterm.config.spelling import as_flags, fewest_options, read_option, spell
from pgterm.config.variants import labels
from pgterm.estimators import ESTIMATORS
from pgterm.features.train.commands import add_train_arguments
from pgterm.ui.options import Parser, options_from

words = st.text("ab -=1'\"é", min_size=1).filter(lambda text: text == text.strip())
options = st.fixed_dictionaries(
    {"estimator": st.sampled_from([*ESTIMATORS]), "tuned": st.booleans()},
    optional={
        "exp_name": words,
        "total_steps": st.integers(1, 10**9),
        "target": st.floats(-1e9, 1e9),
        "learning_rate": st.floats(0, 1),
        "normalize_advantages": st.booleans(),
        "anneal_lr": st.booleans(),
        "schedule": st.tuples(st.floats(0, 1), st.floats(0, 1)).map(lambda x: {"ent_coef": x}),
        "wrappers": st.lists(st.sampled_from(["a.b:C", "a:D(x='a, b', y=[1, 2])"]), max_size=2),
        "env_args": st.dictionaries(
            st.sampled_from("xy"), words | st.none() | st.lists(st.integers(0, 9))
        ),
    },
)


@given(options)
def test_a_config_comes_back_from_its_command_its_file_and_its_form(given):
    uses = ESTIMATORS[given["estimator"]].uses
    config = pgterm.configure(**{name: value for name, value in given.items() if uses(name)})
    fewest = fewest_options(config)
    parser = Parser("train", None)
    add_train_arguments(parser)
    assert pgterm.configure(**options_from(parser.parse(as_flags(fewest)))) == config
    Path("config.toml").write_text(pgterm.to_toml(config), encoding="utf-8")
    assert pgterm.configure("config.toml") == config
    fewest.pop("tuned", None)
    assert {name: read_option(name, spell(value)) for name, value in fewest.items()} == fewest


def test_labels_name_only_what_differs():
    shared = {"estimator": "gae", "n_iter": 5}
    configs = [
        pgterm.configure(**shared, **more) for more in ({}, {"gae_lambda": 0}, {"batch_size": 9})
    ]
    assert labels(configs, [""] * 3) == [
        "gae b=1000 gae-lambda=0.95",
        "gae b=1000 gae-lambda=0",
        "gae b=9 gae-lambda=0.95",
    ]
    rivals = [pgterm.configure(estimator=name, discount=0.99) for name in ("ppo", "gae")]
    assert labels(rivals, [""] * 2) == ["ppo", "gae"]
