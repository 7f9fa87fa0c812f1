"""Each command parses, calls one function and renders."""
