#!/usr/bin/env bash
# Remakes the examples beside this file. Each keeps only the checkpoints named, to stay small.
set -euo pipefail
cd "$(dirname "$0")"
here=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

keep() {
    local name=$1
    rm -rf "${here:?}/$name"
    mkdir -p "$here/$name/checkpoints"
    cp "$name/log.jsonl" "$here/$name"
    for updates in "${@:2}"; do
        cp "$name/checkpoints/$(printf %09d "$updates").npz" "$here/$name/checkpoints"
    done
}

for seed in 1 2 3; do
    for estimator in reinforce reward-to-go; do
        name=cartpole-$estimator-$seed
        pgterm train --env CartPole-v0 --estimator $estimator -n 100 --seed $seed --out $name
        keep $name 100
    done
done

# Update 68 takes the return from 1000 to 3. Stopping just before it leaves a checkpoint there.
pgterm train --env InvertedPendulum-v4 --stepper mujoco -n 68 -b 1000 -eb 1000 -rtg -na -lr 0.02 \
    --out pendulum-collapse
pgterm resume pendulum-collapse -n 100
keep pendulum-collapse 40 68 70 100 # 40 is its best

pgterm train --env LunarLander-v3 --stepper gymnasium --estimator ppo --total-steps 800000 \
    -lr 0.001 --anneal-lr --discount 0.995 --gae-lambda 0.97 --entropy-bonus 0.003 -b 8192 \
    --minibatches 32 --out lander-ppo
keep lander-ppo 98

pgterm train --env HalfCheetah-v5 --stepper mujoco --tuned -b 8192 --minibatches 32 -eb 0 \
    --out cheetah-ppo
keep cheetah-ppo 122
