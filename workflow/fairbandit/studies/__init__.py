"""One pure function for each stage. The library and the jobs both call these."""
