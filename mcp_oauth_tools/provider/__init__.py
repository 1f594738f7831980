"""How a home reaches a server and its provider."""
