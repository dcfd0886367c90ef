import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgterm
from pgterm.config import OPTIONS, check, flag
from pgterm.config.resolve import tuned_settings
from pgterm.envs.catalogue import CATALOGUE
from pgterm.features.train.commands import add_train_arguments
from pgterm.ui import options
from pgterm.ui.options import Parser

PARSER = Parser("pgterm train", None)
add_train_arguments(PARSER)


def parsed(line):
    return pgterm.configure(**options.options_from(PARSER.parse(shlex.split(line))))


def test_the_defaults_are_the_courseworks():
    config = parsed("")
    assert (config.env, config.estimator, config.seed) == ("CartPole-v1", "reinforce", 1)
    assert (config.n_iter, config.batch_size, config.eval_batch_size) == (200, 1000, 400)
    assert (config.discount, config.learning_rate, config.normalize_advantages) == (1, 5e-3, False)
    assert (config.baseline_learning_rate, config.baseline_gradient_steps) == (5e-3, 5)
    assert (config.n_layers, config.layer_size, config.gae_lambda, config.n_step) == (
        2,
        64,
        0.95,
        5,
    )


def test_ppo_has_defaults_of_its_own():
    config = parsed("--estimator ppo")
    assert (config.batch_size, config.discount, config.max_grad_norm) == (2048, 0.99, 0.5)
    assert (config.learning_rate, config.baseline_learning_rate) == (3e-4, 3e-4)
    assert (config.num_envs, config.epochs, config.minibatches, config.clip) == (8, 10, 8, 0.2)
    assert config.normalize_advantages
    assert not parsed("--estimator ppo --no-normalize-advantages").normalize_advantages


@pytest.mark.parametrize(
    ("line", "same"),
    [
        ("-rtg", "--estimator reward-to-go"),
        ("--use_baseline", "--estimator reinforce-baseline"),
        ("-rtg --use_baseline -blr 0.01 -bgs 1", "--estimator baseline -blr=1e-2 -bgs=1"),
        ("--use_reward_to_go --use_baseline --gae_lambda 0", "--estimator gae --gae-lambda 0"),
        (
            "--env_name Pendulum-v1 --ep_len 9 --exp_name a_b",
            "--env Pendulum-v1 --ep-len 9 --exp-name=a_b",
        ),
        ("--total_steps 1e6 --target -1e2", "--total-steps 1_000_000 --target=-100"),
    ],
)
def test_other_spellings_mean_the_same(line, same):
    assert parsed(line) == parsed(same) != parsed("")


def test_the_courseworks_idle_flags_each_get_a_line(cli):
    outcome = cli("train -n 1 --no_gpu --which_gpu 0 --video_log_freq -1 --scalar_log_freq 1")
    assert outcome.status == 0
    assert outcome.err.count("has no effect") == 4


def test_every_own_environment_has_tuned_settings_that_flags_override():
    assert tuned_settings().keys() == CATALOGUE.keys()
    for env, settings_found in tuned_settings().items():
        assert parsed(f"--env {env} --tuned") == pgterm.configure(env=env, **settings_found)
        config = parsed(f"--env {env} --tuned -n 3 -lr 0.5 --estimator gae --no-anneal-lr")
        assert (config.length, config.learning_rate, config.estimator) == (3, 0.5, "gae")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-b 0", "--batch-size"),
        ("-n 2.5", "--n-iter"),
        ("-lr nan", "--learning-rate"),
        ("-lr -inf", "--learning-rate"),
        ("-lr 0,01", "a number such as 0.5"),
        ("--discount 1.01", "--discount"),
        ("--seed -1", "--seed"),
        ("--threads 0", "--threads"),
        ("--estimator sarsa", "must be one of"),
        ("--batch 10", "did you mean --batch-size"),
        ("-n 5 --total-steps 5", "either"),
        ("--target 5 -eb 0", "--target needs evaluation"),
        ("--estimator gae -rtg", "not both"),
        ("--gae-lambda 0.9", "would ignore --gae-lambda"),
        ("--estimator ppo -bgs 3", "would ignore -bgs"),
        ("--estimator ppo-kl --clip 0.1", "would ignore --clip"),
        ("--estimator ppo -b 1001", "use -b 1008"),
        ("--estimator ppo -b 8 --minibatches 9", "--minibatches"),
        ("--anneal-horizon 5", "--anneal-lr"),
        ("--env-arg slippery", "KEY=VALUE"),
        ("--env-arg g=NaN", "--env-arg"),
        ("--exp-name '\x1b[2J'", "--exp-name"),
        ("--env Blackjack-v1 --tuned", "no settings for Blackjack-v1"),
        ("-s 8192 -l 64", "--layer-size"),
        ("--env Humanoid-v5 -b 1e8 -eb 1e8", "GB of memory"),
    ],
)
def test_bad_options_are_named_before_anything_is_written(cli, line, words):
    outcome = cli(f"train {line}")
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err
    assert len(outcome.err.splitlines()) == 1
    assert not list(Path().iterdir())


VALUES = st.sampled_from(
    ["0", "1", "8", "-1", "0.5", "1e3", "1e999", "nan", "9" * 5000, "", "ppo", "gae", "a=[", "--"]
) | st.text(max_size=5)
FLAGS = st.sampled_from([*map(flag, OPTIONS), "-rtg", "--use_baseline", "--tuned", "-n", "-na"])
WORDS = (
    st.tuples(FLAGS, VALUES)
    | st.tuples(FLAGS)
    | st.tuples(FLAGS, VALUES).map(lambda p: ["=".join(p)])
)


@settings(max_examples=600)
@given(st.lists(WORDS, max_size=4))
def test_any_command_line_is_a_sound_config_or_a_usage_error(pairs):
    try:
        config = pgterm.configure(
            **options.options_from(PARSER.parse([word for pair in pairs for word in pair]))
        )
    except pgterm.UsageError as error:
        assert "-" in str(error), "it must name an option"
    else:
        check(config)
        assert config.length >= 1
