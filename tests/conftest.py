import pytest
from apps import serving
from browsers import executable
from hypothesis import settings
from playwright.sync_api import sync_playwright
from recorders import mixture, wav

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def take(tmp_path):
    return wav(tmp_path / "card" / "take.wav", mixture())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def browser(playwright):
    path = executable("CHROMIUM", "chromium", "chromium-browser", "google-chrome", "chrome")
    return playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serving("--no-browser", "-o", tmp_path_factory.mktemp("app") / "out") as app:
        yield app


@pytest.fixture
def app(server, out):
    """The running app with nothing open, and with `out` as its output folder."""
    server.post("cancel")
    server.wait(
        "takes", lambda state: all(take["status"] not in ("waiting", "running") for take in state["takes"])
    )
    for source in reversed(server.get("takes")["sources"]):
        server.request("DELETE", f"api/sources/{source['id']}")
    server.post("out", path=out)
    return server
