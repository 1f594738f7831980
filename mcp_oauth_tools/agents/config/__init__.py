"""config.yaml and .env, in which a home names its servers and keeps their keys."""
