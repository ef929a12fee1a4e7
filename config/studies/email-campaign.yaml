title: Email Campaign
description: The paper's first experiment, with the tables and formulas of its appendix.

# The paper gives no distribution of users, so the eight profiles are equally likely.
users:
  X1: {label: gender, values: [1, 2]}
  X2: {label: age, values: [1, 2]}
  X3: {label: occupation, values: [1, 2]}
sensitive: X1

arms:
  A1: {label: product, values: [1, 2, 3]}
  A2: {label: purpose, values: [1, 2, 3, 4]}
  A3: {label: send time, values: [1, 2, 3]}

# The paper's list of domains swaps those of I3 and I4; these follow its probability tables.
mediators:
  I1:
    label: template
    values: [1, 2]
    p: {1: (A1 + A2 + I2) / 10}
  I2:
    label: fitness
    values: [1, 2]
    p: {1: (A1 + A2 + I4) / 12}
  I3:
    label: subject length
    values: [1, 2]
    given: [I2]
    table:
      - [1,   0.4, 0.6]
      - [2,   0.6, 0.4]
  I4:
    label: user query
    values: [1, 2, 3, 4]
    given: [X1, X2, X3]
    table:
      - [1, 1, 1,   0.4, 0.3, 0.2, 0.1]
      - [1, 1, 2,   0.3, 0.4, 0.2, 0.1]
      - [1, 2, 1,   0.6, 0.1, 0.2, 0.1]
      - [1, 2, 2,   0.5, 0.2, 0.2, 0.1]
      - [2, 1, 1,   0.1, 0.3, 0.2, 0.4]
      - [2, 1, 2,   0.1, 0.4, 0.2, 0.3]
      - [2, 2, 1,   0.1, 0.1, 0.2, 0.6]
      - [2, 2, 2,   0.1, 0.2, 0.2, 0.5]

reward:
  label: click
  mean: (I1 + I2 + I3 + A3) / 12
  noise: 0.1

safe: uniform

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
