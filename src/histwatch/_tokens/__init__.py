"""How many tokens a request takes, and how many a model allows."""
