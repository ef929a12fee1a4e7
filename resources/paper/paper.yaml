# The artifacts of Huang, Zhang and Wu, "Achieving Counterfactual Fairness for Causal Bandit"
# (AAAI 2022, arXiv 2109.10458), by their names in results/paper. A run builds those whose study,
# policies and threshold it has. `printed` holds the paper's numbers, which are only ever displayed.

table1:
  kind: scores
  study: email-campaign
  caption: >-
    Email Campaign (the paper's Table 1): cumulative regret, and decisions that may be unfair
    by Definition 3. F-UCB has the guard of Eq. 12, as printed.
  regret: [f-ucb, f-ucb-tight]
  unfair: [ucb, c-ucb, d-ucb, f-ucb, f-ucb-tight]
  counts: [unfair, realised_gap]
  printed:
    0.1: {regret: {f-ucb: 392.12}, unfair: {ucb: 3030, c-ucb: 3176, d-ucb: 3473, f-ucb: 0}}
    0.2: {regret: {f-ucb: 363.55}, unfair: {ucb: 1383, c-ucb: 1487, d-ucb: 1818, f-ucb: 0}}
    0.3: {regret: {f-ucb: 355.21}, unfair: {ucb: 482, c-ucb: 594, d-ucb: 739, f-ucb: 0}}
    0.4: {regret: {f-ucb: 317.80}, unfair: {ucb: 141, c-ucb: 185, d-ucb: 234, f-ucb: 0}}
    0.5: {regret: {f-ucb: 313.89}, unfair: {ucb: 18, c-ucb: 27, d-ucb: 47, f-ucb: 0}}

table2:
  kind: scores
  study: adult-video
  caption: >-
    Adult-Video (the paper's Table 2): cumulative regret, and decisions that may be unfair
    by Definition 3. F-UCB has the guard of Eq. 12, as printed.
  regret: [f-ucb, f-ucb-tight]
  unfair: [f-ucb, f-ucb-tight, fair-linucb]
  counts: [unfair, unfair_certain, realised_gap]
  printed:
    0.1: {regret: {f-ucb: 361.43}, unfair: {f-ucb: 0, fair-linucb: 2053}}
    0.2: {regret: {f-ucb: 332.10}, unfair: {f-ucb: 0, fair-linucb: 1221}}
    0.3: {regret: {f-ucb: 323.12}, unfair: {f-ucb: 0, fair-linucb: 602}}
    0.4: {regret: {f-ucb: 303.32}, unfair: {f-ucb: 0, fair-linucb: 82}}
    0.5: {regret: {f-ucb: 296.19}, unfair: {f-ucb: 0, fair-linucb: 6}}

table1-comparison:
  kind: comparison
  of: table1
  caption: >-
    Email Campaign: our results beside the paper's Table 1. F-UCB is the paper's algorithm as printed.
    F-UCB with our guard (f-ucb-tight) is not in the paper.

table2-comparison:
  kind: comparison
  of: table2
  caption: >-
    Adult-Video: our results beside the paper's Table 2. F-UCB is the paper's algorithm as printed.
    F-UCB with our guard (f-ucb-tight) is not in the paper.

bandit-graph: {kind: schematic}
email-graph: {kind: graph, study: email-campaign}
adult-video-graph: {kind: graph, study: adult-video}

email-regret:
  kind: regret
  study: email-campaign
  tau: 0.3
  policies: [ucb, c-ucb, d-ucb, f-ucb, f-ucb-tight]

adult-video-regret:
  kind: regret
  study: adult-video
  tau: 0.3
  policies: [d-ucb, f-ucb, f-ucb-tight, linucb, fair-linucb]

email-domains:
  kind: domains
  study: email-campaign
  caption: The variables of Email Campaign.

email-probabilities:
  kind: probabilities
  study: email-campaign
  caption: The conditional probabilities of Email Campaign's intermediate features.

bounds: {kind: bounds}
