"""Settings for libraries. They change the whole process, so they are only for the gateway's own."""

import importlib
import os
import sys
import warnings
from pathlib import Path
from types import ModuleType

import pydantic

UNUSED = (
    "httpx._main",  # Its command line, which would bring rich, click and pygments.
    "charset_normalizer",  # With it, requests guesses a text's encoding. A token is JSON.
    "pydantic.v1",  # FastAPI loads it only to refuse its models.
)
"""Their libraries do without them."""


def prepare_imports(metrics_folder: Path | None = None) -> None:
    """Call it before the libraries are imported. Several workers pool their metrics in a folder."""
    for name in UNUSED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    warnings.filterwarnings("ignore", "Unable to find acceptable character detection")
    _postpone("httpx2")  # genai-prices has it for downloading prices, which the gateway never does.
    pydantic.BaseModel.model_config["defer_build"] = True  # Most are FastAPI's, and only for /docs.
    os.environ["FROZENLIST_NO_EXTENSIONS"] = "1"  # It loads C++'s library, for lists that no request reads.
    os.environ["PROMETHEUS_DISABLE_CREATED_SERIES"] = "true"
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)  # It may be left over from another server.
    if metrics_folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(metrics_folder)


def _postpone(name: str) -> None:
    """Until something in it is used. importlib's `LazyLoader` would load it at the first `import` statement."""

    def load(attribute: str) -> object:
        if attribute.startswith("__") and attribute not in ("__path__", "__version__"):  # `inspect` asks every module.
            raise AttributeError(attribute)
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    stand_in = ModuleType(name)
    vars(stand_in)["__getattr__"] = load
    sys.modules.setdefault(name, stand_in)
