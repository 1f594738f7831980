"""The programs that use logins, and their configs."""
