"""Putting rules to use: saving and loading them, and giving new users their arms."""
