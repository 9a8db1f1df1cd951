"""A saving on imports. It changes the whole process, so it is only for the gateway's own."""

import sys


def skip_httpx_cli() -> None:
    """httpx would load its own command line, and with it rich, click and pygments. Call it before httpx is imported."""
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
