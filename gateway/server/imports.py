"""Settings for libraries. They change the whole process, so they are only for the gateway's own."""

import os
import sys


def prepare_imports() -> None:
    """Call it before the libraries are imported."""
    # httpx would load its own command line, and with it rich, click and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # If it is left over from another server, prometheus-client would keep every value in files there.
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
