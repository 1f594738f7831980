"""Getting a login, moving to a key, and logging out."""
