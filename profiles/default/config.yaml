# Snakemake reads this by itself.
rerun-incomplete: true  # After a killed run, it simply goes on.
max-checksum-file-size: 0  # It would read a job's inputs anew for each of its outputs.
scheduler: greedy  # The default starts a solver at every turn, which costs more than it saves here.
