"""A user's server: read its entry from a settings file, and edit that file's text."""
