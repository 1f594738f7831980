"""Evidence in; verdict, findings and advice out. Pure functions only."""
