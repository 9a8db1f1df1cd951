"""A form's fields, made like those of a JSON body."""

from collections.abc import Collection

from adapters.core.errors import invalid, unsupported
from adapters.core.jsonio import Json
from adapters.core.limits import check_fields
from adapters.core.parsing import Embedded
from adapters.core.protection import GEMINI_OPTIONS

_STRUCTURED = ("google", "extra_body", "labels", *GEMINI_OPTIONS, "safetySettings", "modelArmorConfig")


def structured(fields: Json, others: Collection[str] = ()) -> Json:
    """Objects come as JSON text, and an empty field is the same as none. `others` are the API's own objects."""
    check_fields(fields)
    body, embedded = {}, Embedded()
    for name, value in fields.items():
        if "[" in name:  # Passed over as unknown, a safety setting would be dropped.
            outer = name.partition("[")[0][:100]
            raise unsupported(f"A form cannot nest fields this deeply. Send '{outer}' as JSON text.", outer)
        if type(value) is str and value and (name in _STRUCTURED or name in others):
            try:
                value = embedded.loads(value.encode())
            except ValueError:
                raise invalid(f"Invalid '{name}': it is not JSON.", name, "invalid_value") from None
        if value not in (None, ""):
            body[name] = value
    return body
