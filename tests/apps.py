"""The app as a process of its own, and a client for it."""

import json
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
from players import close_mics
from recorders import COMMAND, RATE, wav

NAMES = ["Ann", "Bob", "Room"]
PATIENCE = 120  # seconds after which a condition is taken never to come


def session(folder, names=NAMES):
    for name, track in zip(names, close_mics(), strict=True):
        wav(folder / f"{name}.wav", track)
    return folder


def eventually(ask, holds=bool):
    """The first answer that holds."""
    deadline = time.monotonic() + PATIENCE
    while not holds(answer := ask()):
        assert time.monotonic() < deadline, answer
        time.sleep(0.02)
    return answer


class App:
    def __init__(self, process):
        self.process, self.address = process, process.stdout.readline().strip()
        self.parts = urlsplit(self.address)

    def request(self, method, path, body=None, headers=None):
        """The response, with its ``body`` read. A path without a leading slash follows the key."""
        with closing(HTTPConnection(self.parts.netloc, timeout=PATIENCE)) as connection:
            connection.request(
                method, path if path.startswith("/") else self.parts.path + path, body, headers or {}
            )
            response = connection.getresponse()
            response.body = response.read()
            return response

    def get(self, path):
        response = self.request("GET", f"api/{path}")
        assert response.status == 200, response.body
        return json.loads(response.body)

    def post(self, route, status=200, **body):
        response = self.request("POST", f"api/{route}", json.dumps(body, default=str))
        assert response.status == status, response.body
        return json.loads(response.body)

    def wait(self, path, holds):
        return eventually(lambda: self.get(path), holds)

    def open(self, path):
        """The id of each take, by its name."""
        self.post("open", paths=[path])
        return self.ids()

    def ids(self):
        return {take["name"]: take["id"] for take in self.get("takes")["takes"]}

    def settled(self, take):
        return self.wait(f"takes/{take}", lambda state: state["working"] is None)

    def choose(self, take, status=200, **edit):
        return self.post(f"takes/{take}/choices", status, edit=edit)

    def write(self, take, **settings):
        self.post("run", takes=[take], **settings)
        self.wait(f"takes/{take}", lambda state: state["status"] not in ("waiting", "running"))
        return self.settled(take)

    def hear(self, sound, samples, side="rows", start=0):
        """(channels, n) from ``start`` to ``samples``: the stems, or with "mics" their tracks."""
        pieces = []
        for first in range(start, samples, RATE):
            stop = min(first + RATE, samples)
            response = self.request("GET", f"api/sounds/{sound}/audio?start={first}&stop={stop}")
            assert response.status == 200, response.body
            names = [name for name, count in json.loads(response.headers["X-Clips"]) for _ in range(count)]
            audio = np.frombuffer(response.body, "<f4").reshape(len(names), -1)
            pieces.append(audio[[name.startswith(side) for name in names]])
        return np.hstack(pieces)


@contextmanager
def serving(*arguments, **settings):
    command = [*COMMAND, "app", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **settings) as process:
        try:
            yield App(process)
        finally:
            process.terminate()
