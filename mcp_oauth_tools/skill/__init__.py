"""The agent skill, and its installation."""
