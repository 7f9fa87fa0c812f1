"""The verbs, and nothing else. Each does the earlier steps that it needs."""
