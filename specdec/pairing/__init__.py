"""Which drafter goes with which target."""
