"""What the page can ask of the server. Each route parses, calls the workspace and shows the result."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from separator.app import views
from separator.app.endpoints import as_endpoint
from separator.audio.takes.finding import Grouping
from separator.errors import SeparatorError, UsageError
from separator.options import Sync
from separator.report.comparison import page_policy, study_files
from separator.service.workspace import browsing
from separator.service.workspace.choices import Edit
from separator.service.workspace.drops import Drop, DroppedFile
from separator.service.workspace.entries import NotFound
from separator.service.workspace.library import Library
from separator.service.workspace.results import Launchable, launchable, result
from separator.service.workspace.sound import Sound
from separator.service.workspace.study import ContrastStudy, StudyChoices


class Routes:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._drops: dict[str, Drop] = {}
        self._study: ContrastStudy | None = None

    def table(self) -> list[Route]:
        handlers: dict[str, Callable[..., Any]] = {
            "GET /takes": self.takes,
            "POST /survey": self._library.survey,
            "POST /refresh": self._library.refresh,
            "POST /folder": self.folder,
            "POST /open": self.open,
            "POST /out": self.move_out,
            "POST /sources/{source_id}": self.group_source,
            "DELETE /sources/{source_id}": self.close_source,
            "POST /regroup": self.regroup,
            "POST /drops": self.begin_drop,
            "PUT /drops/{drop_id}/{number:int}": self.receive,
            "POST /drops/{drop_id}": self.finish_drop,
            "DELETE /drops/{drop_id}": self.discard_drop,
            "POST /run": self.run,
            "POST /cancel": self.cancel,
            "GET /takes/{take_id}": self.take,
            "POST /takes/{take_id}/choices": self.choose,
            "POST /takes/{take_id}/launch": self.launch,
            "GET /takes/{take_id}/files/{name:path}": self.download,
            "GET /sounds/{sound_id}/audio": self.audio,
            "GET /sounds/{sound_id}/waves": self.waves,
            "GET /study": self.study,
            "POST /study": self.begin_study,
            "DELETE /study": self.cancel_study,
            "POST /study/hear": self.hear_study,
            "GET /study/{name:path}": self.study_file,
        }
        return [
            Route(route.split()[1], as_endpoint(h), methods=route.split()[:1])
            for route, h in handlers.items()
        ]

    def close(self) -> None:
        self._library.close()
        self.cancel_study()
        for drop in self._drops.values():
            drop.discard()

    def takes(self) -> dict[str, Any]:
        return views.library(self._library)

    def folder(self, path: str = "") -> dict[str, Any]:
        return views.listing(browsing.listing(path or "."), browsing.places())

    def open(self, paths: list[str]) -> None:
        if not all(paths or [""]):
            raise UsageError("choose a folder or some files")
        self._library.open(list(map(Path, paths)))

    def move_out(self, path: str) -> None:
        self._library.move_to(Path(path))

    def group_source(self, source_id: str, grouping: Grouping, sync: Sync = "auto") -> None:
        self._library.open(list(map(Path, self._library.source(source_id).paths)), grouping, sync)
        self._library.remember()

    def close_source(self, source_id: str) -> None:
        self._library.close_source(self._library.source(source_id))

    def regroup(self, files: list[tuple[str, int]]) -> None:
        self._library.regroup(files)

    def begin_drop(self, files: list[DroppedFile]) -> dict[str, Any]:
        drop = Drop(self._library.out, files)
        self._drops[drop.id] = drop
        return {"id": drop.id, "wanted": list(drop.wanted)}

    def _drop(self, drop_id: str) -> Drop:
        if drop_id not in self._drops:
            raise NotFound("this drop has ended; drop the files again")
        return self._drops[drop_id]

    async def receive(self, request: Request) -> None:
        drop = self._drop(request.path_params["drop_id"])
        try:
            with drop.receiving(request.path_params["number"]) as write:
                async for part in request.stream():
                    await run_in_threadpool(write, part)
        except BaseException:
            self.discard_drop(drop.id)
            raise

    def finish_drop(self, drop_id: str) -> None:
        try:
            self._library.open([self._drop(drop_id).finish()])
            self._library.remember()
        finally:
            self.discard_drop(drop_id)

    def discard_drop(self, drop_id: str) -> None:
        if drop := self._drops.pop(drop_id, None):
            drop.discard()

    def run(self, takes: list[str], force: bool = False) -> None:
        self._library.run(takes, force=force)

    def cancel(self, take_id: str | None = None) -> None:
        self._library.queue.cancel(self._library.entry(take_id).name if take_id else None)

    def take(self, take_id: str) -> dict[str, Any]:
        audition = self._library.audition(take_id)
        return views.take(self._library, self._library.entry(take_id), audition)

    def choose(self, take_id: str, edit: Edit | None = None) -> dict[str, Any]:
        self._library.choose(take_id, edit)
        return self.take(take_id)

    def launch(self, take_id: str, what: Launchable) -> None:
        """Open a result with the program that the system has for it."""
        path = launchable(self._library.entry(take_id), self._library.out, what)
        if click.launch(str(path), locate=what == "folder"):
            raise SeparatorError(
                f"no program on this machine opens {path.parent if what == 'folder' else path}"
            )

    def download(self, take_id: str, name: str) -> Response:
        path = result(self._library.entry(take_id), self._library.out, name)
        return FileResponse(path, media_type="application/octet-stream", filename=path.name)

    def _sound(self, sound_id: str) -> Sound:
        if sound_id == "study":
            sound = self._study.sound if self._study else None
        else:
            sound = heard.sound if (heard := self._library.audition(sound_id).heard) else None
        if not sound:
            raise NotFound("there is nothing to hear yet")
        return sound

    def audio(self, sound_id: str, start: int, stop: int) -> Response:
        """Each clip's channels in turn, as 32-bit floats. A header lists the clips."""
        sound = self._sound(sound_id)
        clips = sound.clips(start, stop)
        headers = {
            "X-Clips": json.dumps([[name, len(clip)] for name, clip in clips.items()]),
            "X-Level": str(sound.level(clips)),
        }
        samples = np.concatenate(list(clips.values()), dtype="<f4").tobytes()
        return Response(samples, headers=headers, media_type="application/octet-stream")

    def waves(self, sound_id: str, start: int, stop: int, columns: int) -> dict[str, Any]:
        return asdict(self._sound(sound_id).draw(start, stop, columns))

    def study(self) -> dict[str, Any]:
        return views.study(self._study, self._library)

    def begin_study(self, choices: StudyChoices) -> None:
        self.cancel_study()
        self._study = ContrastStudy(choices, self._library)

    def cancel_study(self) -> None:
        if self._study:
            self._study.cancel()

    def hear_study(self, setting: int, line: str) -> dict[str, Any]:
        if not self._study:
            raise NotFound("there is no study to hear yet")
        return views.trial(self._study, self._study.hear(setting, line), setting, line)

    def study_file(self, name: str) -> Response:
        if not (self._study and self._study.result and name in study_files(self._study.folder)):
            raise NotFound("there is no such result of a study")
        return FileResponse(self._study.folder / name, headers={"Content-Security-Policy": page_policy()})
