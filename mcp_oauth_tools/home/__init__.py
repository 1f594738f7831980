"""A home, its config.yaml and its servers."""
