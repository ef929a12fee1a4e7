"""What is said and drawn of a causal model, and of the policies that are simulated on it."""
