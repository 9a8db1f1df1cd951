"""The emulator as a server: alone, or beside a gateway."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from gateway import emulator
from gateway.server import demo_past
from gateway.services import temporary_folder
from gateway.settings import Source


def emulator_server() -> uvicorn.Server:
    config = uvicorn.Config(
        emulator.create_app(),
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        timeout_keep_alive=120,
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config)


@contextmanager
def emulated(source: Source) -> Iterator[Source]:
    """Run the emulator in a thread, and point the settings at it and at a temporary store with a made-up past."""
    project = source.load().project or "demo"
    with socket.create_server(("127.0.0.1", 0)) as listener, temporary_folder("--demo") as folder:
        store = demo_past.new_store(Path(folder))
        server = emulator_server()
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            flags = {
                "project": project,
                "vertex_base_url": f"http://127.0.0.1:{listener.getsockname()[1]}",
                "access_token": "demo",
                "store": store,
                "teams": None if source.file else demo_past.TEAMS,  # A flag would hide a file's own, and edits to them.
            }
            yield source.with_flags(flags)
        finally:
            server.should_exit = True
            thread.join()
