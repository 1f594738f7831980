"""Gives agents an entry for the proxy, and takes it out again."""
