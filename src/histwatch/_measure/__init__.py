"""How big a prompt is, and where the conversation is heading."""
