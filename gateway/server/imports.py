"""Settings for libraries. They change the whole process, so they are only for the gateway's own."""

import os
import sys
from pathlib import Path


def prepare_imports(metrics_folder: Path | None = None) -> None:
    """Call it before the libraries are imported. Several workers pool their metrics in a folder."""
    # httpx would load its own command line, and with it rich, click and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    os.environ["PROMETHEUS_DISABLE_CREATED_SERIES"] = "true"
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)  # It may be left over from another server.
    if metrics_folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(metrics_folder)
