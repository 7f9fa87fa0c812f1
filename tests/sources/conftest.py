import pytest

from tests.support.hub import use_in_process


@pytest.fixture
def waits(hub, monkeypatch, tmp_path):
    """This process talks to the stand-in Hub, and the seconds that it would sleep are listed here."""
    return use_in_process(hub, monkeypatch, tmp_path / "specdec-home")
