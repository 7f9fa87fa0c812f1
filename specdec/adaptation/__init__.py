"""Teach a drafter one target and one user's work: collect answers and states, train, measure."""
