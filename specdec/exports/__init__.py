"""A result as a server's settings, and the one path that changes a user's file."""
