"""Drafters as folders for ExLlamaV3."""
