"""The OAuth protocol. It knows no disk, no terminal and no agent."""
