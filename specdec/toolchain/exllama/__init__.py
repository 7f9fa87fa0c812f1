"""ExLlamaV3 in any Python: what is installed, and its quantiser."""
