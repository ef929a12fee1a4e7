"""One module per workflow rule. Each has a `run(job)`; `python -m fairbandit.steps` calls it."""
