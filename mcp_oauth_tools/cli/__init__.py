"""The command line: the only code that knows a terminal."""
