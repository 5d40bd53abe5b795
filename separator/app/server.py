"""Serving the app on this machine's loopback address."""

import mimetypes
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from separator.app.guard import Guard
from separator.app.routes import Routes
from separator.errors import SeparatorError
from separator.report.pages import TEMPLATES
from separator.service.workspace.library import Library

_LOOPBACK = "127.0.0.1"


def run_app(library: Library, port: int, announce: Callable[[str], None], *, open_browser: bool) -> None:
    """Serve until a signal comes, and then stop any run and tidy up. ``announce`` is told the address."""
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise SeparatorError(
            f"cannot use port {port}: {error.strerror}; choose another, or leave --port out"
        ) from error
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as plain text, which no module may be
    host = f"{_LOOPBACK}:{listener.getsockname()[1]}".removesuffix(":80")
    key, ticket = secrets.token_hex(16), secrets.token_hex(16) if open_browser else None
    with listener, closing(Routes(library)) as routes:
        files = [
            Mount("/shared", StaticFiles(directory=TEMPLATES / "shared")),
            Mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True)),
        ]
        app = Starlette(routes=[Mount(f"/{key}", routes=[Mount("/api", routes=routes.table()), *files])])
        config = uvicorn.Config(
            Guard(app, host, key, ticket),
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_level="error",
            timeout_graceful_shutdown=2,
        )
        announce(f"http://{host}/{key}/")
        if ticket:
            threading.Thread(target=webbrowser.open, args=(f"http://{host}/{ticket}",), daemon=True).start()
        uvicorn.Server(config).run([listener])
