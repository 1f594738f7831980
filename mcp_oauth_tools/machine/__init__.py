"""What is on this machine: its homes, servers and agents, and which of them uses which."""
