"""Safe file access: private folders, atomic writes, locks, and edits that keep every other byte."""
