"""Ends, renames and replaces logins."""
