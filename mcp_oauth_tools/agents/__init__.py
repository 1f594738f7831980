"""The programs that use logins, behind one interface."""
