"""The `fairbandit` command."""

from fairbandit.cli.commands import main

__all__ = ["main"]
