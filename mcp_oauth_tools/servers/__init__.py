"""A server, how it signs in, and how we reach it and its provider."""
