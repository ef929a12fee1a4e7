"""Speed and memory, measured. `make bench` runs every part; `docs/speed.md` has the figures."""
