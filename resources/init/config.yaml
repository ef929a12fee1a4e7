# `fairbandit run` reads this file. Paths here start from the folder in which it is run.

# Study files, or bundled studies by name: email-campaign, adult-video, job-ads, adult-video-biased.
studies:
  - config/studies/example.yaml

# Remove a # to override every study.
# trials: 100
# rounds: 5000
# seed: 1
# policies: [d-ts, f-ts]
# thresholds: [0.02, 0.05]

# Another copy of a bundled study's data:
# sources:
#   adult: {path: adult.test}
