"""The schema functions, for schemas that are not yet written as JSON."""

import orjson

from adapters import schema as written


def fit(schema, dialect, *, object_root):
    return written.fit(orjson.dumps(schema), dialect, object_root=object_root)


def violation(schema, value):
    return written.violation(orjson.dumps(schema), value)
