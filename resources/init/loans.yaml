# An audit of yes/no decisions. There are no `arms`: the decision itself is the reward.
title: Loan decisions
description: Made-up data, in which women are approved less often than men who are like them.

log: loans.csv
users: [sex, age, income, job]
sensitive: sex
reward: {name: decision, success: approved, label: approval}

confounders: [age]  # Not an effect of sex, so like is compared with like.
allowed: [income]  # It may be an effect of sex, but the lender may go by it.
min_ratio: 0.8  # The four-fifths rule.

words: {users: applicants, reward: were approved, groups: {female: women, male: men}}
