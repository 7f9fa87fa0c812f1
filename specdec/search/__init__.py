"""Choose what to time."""
