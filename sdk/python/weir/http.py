"""Requests to the hosts and ports that the manifest's `allow.http` lists."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._errors import Fatal, Retry

try:
    from componentize_py_types import Err
    from wit_world.imports import http, types
except ImportError:
    raise ImportError("`weir.http` needs `http: true` in weir-plugin.yaml") from None

_SHOWN_BYTES = 500


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    """Names are in lower case."""
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)

    def check(self) -> "Response":
        """Raises for any status but 2xx: `Retry` for 408, 429 and 5xx, and otherwise `Fatal`."""
        if 200 <= self.status < 300:
            return self
        error = Retry if self.status in (408, 429) or self.status >= 500 else Fatal
        body = self.body[:_SHOWN_BYTES].decode(errors="replace")
        raise error(f"the server answered {self.status}: {body}")


def send(
    method: str, url: str, headers: Mapping[str, str] | None = None, body: bytes | str = b""
) -> Response:
    """Returns a response of any status. Raises `Retry` if the server cannot be reached."""
    content = body.encode() if isinstance(body, str) else bytes(body)
    try:
        response = http.send(http.Request(method, url, list((headers or {}).items()), content))
    except Err as error:
        cause = error.value
        raise (Retry if isinstance(cause, types.Error_Retry) else Fatal)(cause.value) from None
    return Response(response.status, dict(response.headers), response.body)
