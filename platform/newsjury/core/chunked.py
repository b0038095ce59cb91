"""Request bodies with `Transfer-Encoding: chunked`. Django reads only as many bytes as `Content-Length` states."""

import io
from collections.abc import Iterable
from typing import Any
from wsgiref.types import InputStream, StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings
from django.core.exceptions import RequestDataTooBig

from newsjury.core import middleware


class _LargeBody(io.RawIOBase):
    """The bytes that were read ahead, then the rest of `stream`. Raises rather than truncate at `max_size` bytes."""

    def __init__(self, head: bytes, stream: InputStream, max_size: int) -> None:
        self._head, self._stream, self._remaining_size = io.BytesIO(head), stream, max_size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._head.read(len(buffer)) or self._stream.read(len(buffer))
        self._remaining_size -= len(chunk)
        if self._remaining_size <= 0:
            raise RequestDataTooBig
        buffer[: len(chunk)] = chunk
        return len(chunk)


def accept_chunked_bodies(application: WSGIApplication) -> WSGIApplication:
    """Wrap `application` to set `CONTENT_LENGTH` on chunked requests, which gunicorn decodes without setting it.

    A body too large for memory gets `MAX_REQUEST_SIZE`, and is streamed once the request has passed its checks.
    """

    def call_application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        is_decoded = "HTTP_TRANSFER_ENCODING" in environ and environ.get("wsgi.input_terminated")
        if is_decoded and not environ.get("CONTENT_LENGTH"):
            stream = environ["wsgi.input"]
            head = stream.read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
            if len(head) <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
                body: io.BufferedIOBase = io.BytesIO(head)
                size = len(head)
            else:
                size = middleware.MAX_REQUEST_SIZE
                body = io.BufferedReader(_LargeBody(head, stream, size))
            environ.update({"wsgi.input": body, "CONTENT_LENGTH": str(size)})
        return application(environ, start_response)

    return call_application
