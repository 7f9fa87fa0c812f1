"""The requests to send, from any kind of prompt file."""
