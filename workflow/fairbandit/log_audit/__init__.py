"""What a real log can tell: verdicts, policy values and a recommendation, with intervals."""
