# Snakemake reads this by itself.
rerun-incomplete: true  # After a killed run, it simply goes on.
scheduler: greedy  # The default starts a solver at every turn, which costs more than it saves here.
