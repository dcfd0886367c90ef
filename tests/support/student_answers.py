"""Returns and advantages as students write them: right, and with the classic mistakes."""

import numpy as np


def total(rewards, gamma):
    return sum(gamma**t * r for t, r in enumerate(rewards))


def total_at_each_step(self, rewards):
    return [total(rewards, self.gamma)] * len(rewards)


def total_late(rewards, gamma):
    return sum(gamma**t * r for t, r in enumerate(rewards, 1))


def to_go(rs, g):
    return [total(rs[t:], g) for t in range(len(rs))]


def to_go_in_arrays(rewards, gamma):
    lags = np.arange(rewards.size) - np.arange(rewards.size)[:, None]
    return (np.triu(gamma ** abs(lags)) @ rewards).astype(np.float32)


def to_go_by_popping(rewards, gamma):
    sums = [0]
    while rewards:
        sums.insert(0, rewards.pop() + gamma * sums[0])
    print("debugging")
    return sums[:-1]


def to_go_from_the_start(rewards, gamma):
    return np.cumsum((gamma ** np.arange(len(rewards)) * rewards)[::-1])[::-1]


def to_go_skipping(rewards, gamma):
    return [total(rewards[t + 1 :], gamma) for t in range(len(rewards))]


def to_go_leaking(rewards, dones, gamma):
    return to_go(rewards, gamma)


def to_go_raising(rewards, gamma):
    return [rewards[t] + gamma * rewards[t + 1] for t in range(len(rewards))]


def to_go_odd(rewards, gamma):
    return [each + (len(rewards) > 2) for each in to_go(rewards, gamma)]


def silent(rewards, gamma):
    pass


def gae(rewards, values, dones, gamma, lam, bootstraps=False, leaks=False):
    advantages = np.zeros(len(rewards) + 1)
    for t in reversed(range(len(rewards))):
        error = rewards[t] + gamma * values[t + 1] * (bootstraps or not dones[t]) - values[t]
        advantages[t] = error + gamma * lam * advantages[t + 1] * (leaks or not dones[t])
    return advantages[:-1]


def gae_as_in_the_course(self, rewards, values, terminals):
    return gae(rewards, np.append(values, 0), terminals, self.gamma, self.gae_lambda)


def gae_in_another_order(next_value, rewards, masks, values, gamma=0.99, tau=0.95):
    advantages = gae(rewards, [*values, next_value], [1 - each for each in masks], gamma, tau)
    return advantages, advantages + values


def gae_bootstrapping(rewards, values, dones, gamma, lam):
    return gae(rewards, np.append(values, 0), dones, gamma, lam, bootstraps=True)


def gae_leaking(rewards, values, dones, gamma, lam):
    return gae(rewards, values, dones, gamma, lam, leaks=True)


def gae_without_dones(rewards, values, dones, gamma, lam):
    return gae(rewards, values, dones, gamma, lam, True, True)


def gae_of_one_path(rews, vals, last_val, gamma, lam):
    return gae(rews, [*vals, last_val], [False] * len(rews), gamma, lam)


def gae_without_the_last(rews, vals, last_val, gamma, lam):
    return gae_of_one_path(rews, vals, 0, gamma, lam)


def gae_as_in_cleanrl(rewards, values, dones, next_value, next_done, gamma, gae_lambda, /):
    ends = ~~np.append(dones[1:], next_done)
    advantages = gae(rewards, [*values, next_value], ends, gamma, gae_lambda)
    return advantages + values, advantages


def to_go_undiscounted(rews):
    return reversed(np.cumsum(rews[::-1]))


def to_go_like_its_rewards(rewards, gamma):
    sums = np.zeros_like(rewards)
    sums[:] = to_go(rewards, gamma)
    return sums
