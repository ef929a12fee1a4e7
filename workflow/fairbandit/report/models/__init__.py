"""A `random` study, over all of its models."""
