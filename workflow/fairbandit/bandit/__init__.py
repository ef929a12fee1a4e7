"""The environment, what policies believe about it, the policies and their simulation."""
