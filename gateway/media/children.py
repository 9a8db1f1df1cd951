"""A Python process for codec work, which would hold the gateway's GIL."""

import os
import subprocess
import sys
from pathlib import Path


def start_child(program: Path, *arguments: str) -> "subprocess.Popen[bytes]":
    """It gets none of the gateway's secrets, and not the Ctrl-C that asks the gateway to drain."""
    environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    return subprocess.Popen(
        [sys.executable, "-S", "-P", program, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,
    )
