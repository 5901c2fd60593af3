"""The model clients that are watched, a file each."""
