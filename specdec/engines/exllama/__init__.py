"""ExLlamaV3, in a child process."""
