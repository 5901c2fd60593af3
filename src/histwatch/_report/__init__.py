"""Calls joined into conversations, summed up and judged. `views/` only draws what is decided here."""
