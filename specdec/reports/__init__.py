"""Results and servers' logs as pages."""
