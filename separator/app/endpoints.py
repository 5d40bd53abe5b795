"""Plain functions as endpoints: typed arguments in, and JSON or the words of an error out."""

import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any, get_type_hints

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from separator.errors import SeparatorError, UsageError
from separator.service.job import explained
from separator.service.workspace.drops import TooLarge
from separator.service.workspace.entries import NotFound

_MOST_JSON_BYTES = 2**22
_STATUSES = {NotFound: 404, TooLarge: 413, SeparatorError: 400, OSError: 400, Exception: 500}


def _json(value: object, status: int = 200) -> Response:
    """In ASCII, which can spell a file name that is not Unicode."""
    return Response(json.dumps(value), status, media_type="application/json")


async def _arguments(request: Request, handler: Callable[..., Any]) -> dict[str, Any]:
    """Those of the path, the query and the JSON body, as the types that ``handler`` declares."""
    body = bytearray()
    async for part in request.stream():
        if len(body := body + part) > _MOST_JSON_BYTES:
            raise TooLarge("the request is too large")
    try:
        given = {**request.query_params, **json.loads(body or "{}"), **request.path_params}
        inspect.signature(handler).bind(**given)
        kinds = get_type_hints(handler)
        return {name: msgspec.convert(value, kinds[name], strict=False) for name, value in given.items()}
    except (ValueError, TypeError) as error:
        raise UsageError(f"the request is not understood: {error}") from error


def as_endpoint(handler: Callable[..., Any]) -> Callable[[Request], Awaitable[Response]]:
    """A coroutine function gets the request itself. Any other runs in a thread, with its `_arguments`."""

    async def endpoint(request: Request) -> Response:
        try:
            if inspect.iscoroutinefunction(handler):
                result = await handler(request)
            else:
                result = await run_in_threadpool(handler, **await _arguments(request, handler))
            return result if isinstance(result, Response) else _json(result)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            return _json({"error": explained(error)}, status)

    return endpoint
