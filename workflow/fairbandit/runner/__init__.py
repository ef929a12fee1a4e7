"""What the Snakefile needs: the plan, the check before a run, and the jobs that the rules start."""
