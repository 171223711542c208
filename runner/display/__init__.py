"""Text and tables for people, which the command line and printed results share."""
