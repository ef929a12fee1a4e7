title: The recommended policies on random models
random: {users: 2, arms: 3, mediators: 4}
replicates: 200
vary:
  learn: [false, true]
trials: 5
thresholds: [0.1]
policies:
  - f-ts-warm
  - f-ts-robust
  - f-ucb-mixed-robust
  # Without a guard, to test Theorem 1
  - d-ucb
  - c-ucb
  - d-ts
  - d-ts-auto
  - uniform
