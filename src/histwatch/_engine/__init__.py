"""The step that takes a conversation one call further, and what runs it in a process."""
