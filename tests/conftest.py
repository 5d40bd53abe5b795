import pytest
from hypothesis import settings
from recorders import mixture, wav

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def take(tmp_path):
    return wav(tmp_path / "card" / "take.wav", mixture())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
