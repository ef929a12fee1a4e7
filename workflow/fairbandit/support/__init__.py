"""Small tools that know nothing of studies: arrays, random streams, digests, whole files."""
