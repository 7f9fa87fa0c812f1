"""A measured result, its statistics and its one verdict."""
