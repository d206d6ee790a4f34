"""A hub that serves the tiny model, and a user whose home is empty and whose endpoint is that hub."""

import os
from pathlib import Path

import pytest

from cli.command import Outcome, call
from hub.loopback import NAME, Hub


class User:
    def __init__(self, program: Path, home: Path, endpoint: str):
        kept = {name: value for name, value in os.environ.items() if name == "PATH" or name.endswith("SAN_OPTIONS")}
        self.program, self.env = program, kept | {"HOME": str(home), "HF_ENDPOINT": endpoint}
        self.cache = home / ".cache/huggingface/hub"
        self.repo = self.cache / f"models--{NAME.replace('/', '--')}"

    def __call__(self, *arguments: object, input: str = "", **variables: object) -> Outcome:
        return call(self.program, *arguments, input=input, env=self.env | {k: str(v) for k, v in variables.items()})

    def pull(self, name: str = NAME, **variables: object) -> dict[str, bytes]:
        """The files in the folder that a successful pull gives."""
        folder = Path(self("pull", name, "--json", **variables).json()["path"])
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    def refused(self, name: str = NAME, **variables: object) -> str:
        """The complaint of a pull that fails and leaves no model behind."""
        outcome = self("pull", name, **variables)
        assert (outcome.status, outcome.out) == (1, ""), outcome.err
        assert not (self.repo / "refs").exists()
        return outcome.err


@pytest.fixture
def hub(tiny):
    server = Hub()
    server.publish(tiny)
    yield server
    server.close()


@pytest.fixture
def files(hub):
    """What the hub's main branch holds."""
    return hub.commits[hub.refs["main"]]


@pytest.fixture
def user(anneal, tmp_path, hub):
    return User(anneal, tmp_path / "home", hub.url)
