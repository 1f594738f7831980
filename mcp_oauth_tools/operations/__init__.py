"""What the commands do. Operations return data, and never print or prompt."""
