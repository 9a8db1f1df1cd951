"""A stand-in for the part of Cloud Storage's XML API that obstore speaks, with one bucket."""

import hashlib
from email.utils import formatdate
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import Response

BUCKET = "test-bucket"
PAGE = 2


class CloudStorage:
    def __init__(self):
        self.objects = {}
        self.token = "test-token"
        self.refusing = {}
        """A status for each method that is to fail."""
        self.calls = []

    async def app(self, scope, receive, send):
        if scope["type"] == "http":
            request = Request(scope, receive)
            await self._answer(request, await request.body())(scope, receive, send)

    def _answer(self, request, body):
        bucket, _, name = request.scope["path"][1:].partition("/")
        source = request.headers.get("x-goog-copy-source")
        self.calls.append("COPY" if source else request.method)
        if request.headers.get("authorization") != f"Bearer {self.token}":
            return _error(401, "AuthenticationRequired")
        if status := self.refusing.get(request.method):
            return _error(status, "AccessDenied")
        if bucket != BUCKET:
            return _error(404, "NoSuchBucket")
        if not name:
            return self._list(request.query_params)
        if request.method == "PUT":
            data = self.objects.get(unquote(source).removeprefix(f"{BUCKET}/")) if source else body
            if data is None:
                return _error(404, "NoSuchKey")
            self.objects[name] = data
            return Response(headers=_about(data))
        if name not in self.objects:
            return _error(404, "NoSuchKey")
        if request.method == "DELETE":
            del self.objects[name]
            return Response(status_code=204)
        return Response(self.objects[name], headers=_about(self.objects[name]))

    def _list(self, query):
        after = query.get("continuation-token", "")
        names = sorted(name for name in self.objects if name.startswith(query.get("prefix", "")) and name > after)
        entries = [
            f"<Contents><Key>{name}</Key><Size>{len(self.objects[name])}</Size>"
            "<LastModified>2027-01-01T00:00:00.000Z</LastModified></Contents>"
            for name in names[:PAGE]
        ]
        more = f"<NextContinuationToken>{names[PAGE - 1]}</NextContinuationToken>" if names[PAGE:] else ""
        return Response(f"<ListBucketResult>{''.join(entries)}{more}</ListBucketResult>")


def _about(data):
    return {"etag": f'"{hashlib.md5(data).hexdigest()}"', "last-modified": formatdate(usegmt=True)}


def _error(status, code):
    return Response(f"<Error><Code>{code}</Code></Error>", status)
