"""What to do about a log: rules that can be read and deployed, and what other policies earn."""
