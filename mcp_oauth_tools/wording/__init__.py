"""Puts the facts of an error into words: one module for a chat, and one for a model."""
