"""Drafters and targets as GGUF files."""
