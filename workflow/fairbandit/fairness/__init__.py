"""What is compared between groups in a log, and whether that is fair."""
