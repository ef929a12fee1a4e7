title: Job ads
description: A made-up model in which the wording of an ad appeals more to men, the stronger it is.

users:
  male: {values: [0, 1], p: {1: 0.5}}
  senior: {values: [0, 1], p: {1: 0.4}}
sensitive: male

arms:
  wording: [0, 1, 2, 3, 4]
  channel: [0, 1, 2]

mediators:
  appeal:
    values: [0, 1]
    p: {1: 0.25 + (0.16 * male - 0.01) * wording}

reward:
  mean: 0.05 + 0.75 * appeal + 0.05 * (channel if senior else 2 - channel)
  noise: 0.1

# F-UCB needs a safe arm. The plainest wording appeals to both groups alike.
safe:
  - {arm: {wording: 0}, bound: 0}
not_inherited: [safe]  # It need not be safe in a study that changes this one.

rounds: 5000
trials: 30
thresholds: [0.1, 0.2, 0.3, 0.4, 0.5]
policies:
  # The paper's policies and baselines
  - uniform
  - ucb
  - ucb-context
  - c-ucb
  - d-ucb
  - f-ucb
  - f-ucb-tight
  - linucb
  - fair-linucb
  # With the real noise scale: first without a guard, then with one
  - ucb-calibrated
  - c-ucb-calibrated
  - d-ucb-calibrated
  - c-ts
  - d-ts
  - f-ucb-plus
  - f-ts
  - f-ucb-mixed
  - f-ts-joint
  - f-ucb-careful
