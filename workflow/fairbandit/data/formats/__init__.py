"""The parts of `fairbandit.data.read`: from bytes to cells, and from cells to values."""
