import gymnasium
import numpy as np
import pytest

import pgterm
from pgterm.envs.catalogue import CATALOGUE
from pgterm.features.play.episodes import answer
from pgterm.features.play.records import Frame, Player, PlayRequest
from pgterm.features.play.view import draw_step
from pgterm.ui.render import RenderContext
from running import train


def test_the_score_agrees_with_the_trainers_own_evaluation(cli):
    last = train("run", estimator="ppo", n_iter=3, eval_batch_size=20_000)[-1]
    policy, *episodes, score = cli("play run --episodes 200 --json").records
    assert (policy["updates"], len(episodes)) == (3, 200)
    assert score["mean_return"] == pytest.approx(np.mean([each["return"] for each in episodes]))
    error = np.hypot(score["standard_error"], last.eval_return_std / last.eval_episodes**0.5)
    assert abs(score["mean_return"] - last.eval_return) < 4 * error


def test_episodes_follow_the_seed_the_mode_and_the_checkpoint(cli):
    def returns(more):
        records = cli(f"play examples/pendulum-collapse --episodes 3 --json {more}").records
        return [each["return"] for each in records[1:-1]]

    assert returns("") == returns("") != returns("--seed 1")
    assert returns("--greedy") != returns("")
    assert min(returns("--at 68 --greedy")) > 10 * max(returns("--at 70 --greedy"))
    assert "Mean return" in cli("play examples/pendulum-collapse --at 0").out


def test_the_value_is_in_units_of_return():
    train("run", tuned=True)
    _, film, *_ = answer(PlayRequest("run", filmed=True, episodes=1))
    assert film.frames[-1].value == pytest.approx(1 / (1 - 0.99), rel=0.1)


@pytest.mark.parametrize("env", [*CATALOGUE, "Swimmer-v5", "Blackjack-v1"])
def test_every_environment_is_drawn_to_fit(env):
    train("run", env=env, n_iter=1, batch_size=1, eval_batch_size=0, ep_len=20)
    player, film, episode, _ = answer(PlayRequest("run", filmed=True, episodes=1))
    assert episode == list(answer(PlayRequest("run", episodes=1)))[1]
    assert sum(frame.reward for frame in film.frames) == pytest.approx(episode.episode_return)
    for width, height in ((34, 11), (78, 20), (198, 56), (3, 1)):
        picture = draw_step(
            player, film.frames[-1], RenderContext(width, height, ascii_only=True)
        ).plain
        assert picture.isascii()
        assert width < 10 or (len(picture.splitlines()) <= height and "reward" in picture)
    has_picture = not env.startswith(("FrozenLake", "CliffWalking", "Taxi", "Blackjack", "Crumbs"))
    drawn = draw_step(player, film.frames[-1], RenderContext(78, 20, ascii_only=False)).plain
    assert (sum("\u2801" <= each <= "\u28ff" for each in drawn) > 5) == has_picture
    assert ("▀" in drawn) == (env == "Crumbs-v0")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run --episodes 0", "from 1 to 100,000"),
        ("nowhere", "no session"),
        ("run --env x:Y", "not this"),
    ],
)
def test_bad_input_is_explained(cli, line, words):
    train("run", n_iter=1)
    outcome = cli(f"play {line}")
    assert outcome.status == 2
    assert words in outcome.err


@pytest.mark.parametrize("width", [30, 32, 40, 80, 120])
def test_the_critics_value_is_never_cut_short(width):
    frame = Frame([0.0], None, [0.5, 0.5], [0], value=-12345.6, reward=-0.00123)
    player = Player(1, False, ["left", "right"], None, None, False)
    rows = draw_step(player, frame, RenderContext(width, 12, False)).plain.splitlines()
    assert any("-0.00123" in row[:width] and "-12345.6" in row[:width] for row in rows)


def test_an_episodes_seed_repeats_it_in_gymnasium(cli):
    name = "examples/cartpole-reinforce-2"
    episode = cli(f"play {name} --episodes 1 --greedy --json").records[1]
    env, policy = gymnasium.make("CartPole-v0"), pgterm.load(name).policy()
    observation, _ = env.reset(seed=episode["seed"])
    for _ in range(episode["length"]):
        observation, _, terminated, truncated, _ = env.step(policy(observation, greedy=True))
    assert terminated or truncated
    assert env._elapsed_steps == episode["length"]
