"""Whether a login works: evidence, refresh and repair, then a verdict, findings and advice."""
