"""The parts of `fairbandit.io.read`: from bytes to cells, and from cells to values."""
