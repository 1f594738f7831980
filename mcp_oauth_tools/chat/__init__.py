"""What the plugin in an agent's chat asks of the command, and the words of its replies."""
