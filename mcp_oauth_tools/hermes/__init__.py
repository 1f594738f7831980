"""The host: a Hermes home, its config and its files. No network."""
