"""See the history that an LLM app resends on every call."""
