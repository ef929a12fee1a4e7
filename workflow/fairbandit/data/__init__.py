"""From files to discrete variables: fetch, read, bin."""
