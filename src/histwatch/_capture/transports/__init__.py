"""The HTTP and WebSocket libraries that are watched, whichever client uses them."""
