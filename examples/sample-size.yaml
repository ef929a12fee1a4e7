extends: adult-video
policies: [d-ucb, d-ts, f-ts]
thresholds: [0.1, 0.3]
trials: 10
vary:
  sample: [200, 1000, 5000]
replicates: 5
