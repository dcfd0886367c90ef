#!/usr/bin/env bash
# Remakes the examples beside this file.
set -euo pipefail
cd "$(dirname "$0")"
here=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Copies a session here, with the checkpoints named and its last, to stay small.
keep() {
    local name=$1
    local all=("$name"/checkpoints/*.npz)
    rm -rf "${here:?}/$name"
    mkdir -p "$here/$name/checkpoints"
    cp "$name/log.jsonl" "$here/$name"
    cp "${all[-1]}" "${@:2}" "$here/$name/checkpoints"
}

for seed in 1 2 3; do
    for estimator in reinforce reward-to-go; do
        name=cartpole-$estimator-$seed
        pgterm train --env CartPole-v0 --estimator $estimator -n 100 --seed $seed --out $name
        keep $name
    done
done

# Update 68 takes the return from 1000 to 3. Stopping around it leaves checkpoints there.
collapse=(--env InvertedPendulum-v4 --stepper mujoco -b 1000 -eb 1000 -rtg -na -lr 0.02)
for updates in 66 68 70 100; do
    pgterm train "${collapse[@]}" -n $updates --out collapse-$updates
done
mv collapse-100 pendulum-collapse
best=pendulum-collapse/checkpoints/000000040.npz
keep pendulum-collapse $best collapse-*/checkpoints/0000000{66,68,70}.npz

pgterm train --env LunarLander-v3 --tuned -b 8192 --minibatches 32 --out lander-ppo
keep lander-ppo

pgterm train --env HalfCheetah-v5 --tuned -b 8192 --minibatches 32 -eb 0 --out cheetah-ppo
keep cheetah-ppo

pgterm train --env CartPoleNoVel-v1 --tuned --layers gru32-32 --out memory-ppo
keep memory-ppo
