"""The commands that end, rename or replace a login, and `setup`."""
