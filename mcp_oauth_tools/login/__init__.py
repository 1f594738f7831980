"""Logging in. It has three doors, `begin`, `finish` and `invite`, and the rest is private."""
