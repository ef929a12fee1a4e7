# Snakemake reads this by itself. After a killed run, it simply goes on.
rerun-incomplete: true
