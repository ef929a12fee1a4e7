"""The one estimator behind every figure about a log: cross-fitted AIPW, with its intervals."""
