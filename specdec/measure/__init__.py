"""Time what it is told to, on any engine."""
