"""Opt-in remedies for a history that grows. They work with or without `instrument()`."""
