"""Sources -> conversations -> the terminal, a page, JSON or a verdict."""
