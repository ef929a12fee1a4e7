# The 10,000-row samples of the Open Bandit Dataset's men's campaign (ZOZO, CC BY 4.0).
# Put one beside this file as open-bandit.csv: the log of either policy, random or bts.
title: Open Bandit, men's campaign
log: open-bandit.csv
users: [user_feature_0, user_feature_1, user_feature_2, user_feature_3]
sensitive: user_feature_0  # The labels are hashed, so this choice is only an example.
arms: [item_id]
reward: click
propensity: propensity_score
