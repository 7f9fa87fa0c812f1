"""One adapter an engine: what it accepts, when it is chosen, and how it is made ready and run."""
