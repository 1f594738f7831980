"""The Model Context Protocol: its messages, a client for each dialect, and the probe."""
