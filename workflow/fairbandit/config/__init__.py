"""What the user writes: the config, study files and their formulas."""
