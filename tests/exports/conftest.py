from tests.commands.test_tune import few_turns, model  # noqa: F401
