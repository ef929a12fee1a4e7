network: insurance.bif
users: [Age, SocioEcon, RiskAversion]
sensitive: Age
arms: [Antilock, Airbag, SeniorTrain]
reward: {name: MedCost, success: Thousand}
policies: [d-ucb, d-ts, f-ts]
thresholds: [0.1, 0.15]
