"""The demo: the real commands against a practice server, in a temporary home."""
