# Batches of trials go to Slurm; the other steps are local rules. docs/cluster.md says how to use it.
executor: slurm
jobs: 200
local-cores: 2
latency-wait: 60
rerun-incomplete: true
# default-resources:
#   slurm_account: my-account
#   slurm_partition: short
