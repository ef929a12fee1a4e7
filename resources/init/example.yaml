# A study of a log. To use your own, change the file and the column names.
# `fairbandit check` says what it understood, and `fairbandit run` writes results/report.html.
title: An example campaign
description: Made-up data, in which a discount works in town and hardly at all in the country.

# One row per recommendation: CSV, Parquet or xlsx. The path starts from this file's folder.
log: example.csv

# What was known about the user. Numbers with many values are cut at their quartiles,
# unless you give a rule, as in `{age: {cuts: [30, 50]}}`.
users: [region, member, age]
sensitive: region  # One of `users`: the groups to compare.
ahead: [age]  # Optional: features that are not effects of the sensitive one.

arms: [offer]  # What was recommended.
reward: bought  # 0/1 or any number. For labels: {name: bought, success: "yes"}.

words: {users: customers, reward: bought}  # Optional: how the answer speaks.
control: none  # Optional: the arm that means doing nothing. Fairness is then about the uplift.

# propensity: chance  # The chance of the logged arm, if arms were not assigned at random.
# cluster: customer_id  # If one user, household or school has several rows.
# thresholds: [0.02, 0.05]  # The largest gap that you would accept. A verdict needs one.
