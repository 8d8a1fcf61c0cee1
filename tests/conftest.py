import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import preloaded

PROGRAMS = Path(sys.executable).parent
USER_SETTINGS = ("REPLAYBOX_", "CLAUDE_", "ANTHROPIC_", "GIT_", "XDG_CONFIG_", "XDG_DATA_")
USER_SETTINGS += ("APPDATA", "WSL_", "AWS_", "PG", "TEMPORAL_")
_PATIENCE = 900  # seconds; the first recovery builds the sandbox image


def isolate(patch, home):
    for name in list(os.environ):
        if name.startswith(USER_SETTINGS):
            patch.delenv(name)
    patch.setenv("HOME", str(home))
    patch.setenv("REPLAYBOX_HOME", str(home / "replaybox"))


@pytest.fixture(scope="session", autouse=True)
def session_home(tmp_path_factory):
    """Covers fixtures that outlive one test."""
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the real user's logs, git config or store."""
    path = tmp_path_factory.mktemp("home")
    isolate(monkeypatch, path)
    return path


@pytest.fixture(scope="session")
def backing(session_home, tmp_path_factory):
    from tests.cluster import servers

    with servers.backing(tmp_path_factory.mktemp("backing")) as running:
        yield running


@pytest.fixture
def cli(tmp_path):
    """Run the installed command in `tmp_path`; `expect` is the exit code, or None for any."""

    def run(*args, expect=0, cwd=tmp_path, env=None):
        words = [str(PROGRAMS / "replaybox"), *map(str, args)]
        if env:  # which may bear on how Python starts
            done = subprocess.run(
                words,
                cwd=cwd,
                env=os.environ | env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=_PATIENCE,
            )
        else:
            done = preloaded.run(words, cwd, _PATIENCE)
        assert "Traceback" not in done.stderr, done.stderr
        assert expect in (None, done.returncode), f"{done.returncode}\n{done.stdout}{done.stderr}"
        return done

    return run


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.fail("No browser. Install Chromium, or set CHROMIUM to its path.", pytrace=False)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Fails the test on an error, a breach of the policy or a request to anywhere else."""
    page, faults = browser.new_page(), []

    def note(request):
        own = page.url.startswith("http") and request.url.split("/")[2] == page.url.split("/")[2]
        if not own and not request.is_navigation_request():
            faults.append(request.url)

    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", note)
    yield page
    page.close()
    assert not faults
