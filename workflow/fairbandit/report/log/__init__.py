"""What is said and drawn of a log: its verdict, and the rules learned from it."""
