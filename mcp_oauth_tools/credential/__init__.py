"""A working token for a login, or the reason why there is none."""
