title: Adult-Video, biased
description: Adult-Video's data, with a reward on which sex acts directly, through the choice of video.

user_table:
  source: adult
  columns: [age, workclass, fnlwgt, education, education-num, marital-status, occupation,
            relationship, race, sex, capital-gain, capital-loss, hours-per-week, native-country,
            income]
# In a formula, a binned feature is 0 at its first level and 1 at its second.
users:
  age: {above: median}
  sex:
    column: [sex, gender]
    groups: {female: [Female], male: [Male]}
  race:
    groups:
      other: [Amer-Indian-Eskimo, Asian-Pac-Islander, Black, Other]
      white: [White]
  income:
    groups: {"<=50K": ["<=50K", "<=50K."], ">50K": [">50K", ">50K."]}
sensitive: sex
ahead: [age, race]  # Not effects of sex, so only income can descend from it.

item_table:
  source: youtube
  member: "*/1.txt"
  columns: [id, uploader, age, category, length, views, rate, ratings, comments]
  id: id
  keep: views > 0
arms:
  length: {above: median}
  ratings: {above: median}
  views: {above: median}
  comments: {above: median}

reward:
  mean: 0.2 + 0.2 * ratings + 0.1 * views + sex * (0.13 * views + 0.22 * length)
  noise: 0.1

sample: 5000  # Adults who get a random video and a reward, to learn the graph from.
online: 5000  # Other adults, who arrive in a new order in each trial.
graph: {method: pc, alpha: 0.01}

safe:
  - {arm: {length: 0, ratings: 0, views: 0, comments: 0}, bound: 0}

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
  # From the offline sample
  - {name: f-ts-warm, base: f-ts, warm: true}
  - {name: f-ucb-mixed-warm, base: f-ucb-mixed, warm: true}
  # With certificates that take nothing learned for true
  - f-ts-robust
  - f-ucb-mixed-robust
  # With certificates that rest on a prior. A much larger study that extends this one still runs.
  - {name: f-ts-bayes, optional: true}
