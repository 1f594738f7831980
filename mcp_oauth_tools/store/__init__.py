"""A login's files, and our own records about it. No network."""
