"""The ways to draw a summary or a comparison: in the terminal, live, as a page and as JSON."""
