"""The commands that listen."""

from typing import Annotated

import typer

from gateway.cli.options import Config, Demo
from gateway.server.heap import collect_seldom, tune_malloc
from gateway.settings import Source


def serve(
    config: Config = None,
    host: Annotated[str | None, typer.Option(show_default="127.0.0.1", help="Any but loopback needs keys.")] = None,
    port: Annotated[int | None, typer.Option(show_default="8080", help="0 picks a free one.")] = None,
    workers: Annotated[int | None, typer.Option(show_default="1", help="One for each core.")] = None,
    demo: Demo = False,
) -> None:
    """Run the gateway."""
    collect_seldom()
    tune_malloc()
    from gateway.server import start

    source = Source(config, {"host": host, "port": port, "workers": workers})
    if not demo:
        start.serve(source)
        return
    from gateway.server.demo import emulated

    with emulated(source) as demo_source:
        start.serve(demo_source, demo=True)


def emulator(
    host: Annotated[str, typer.Option(help="It has no keys of its own.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8090,
) -> None:
    """Run the strict stand-in for Vertex AI alone, for your own tests."""
    from gateway.server.banner import url_of
    from gateway.server.demo import emulator_server
    from gateway.server.start import listen

    listener = listen(host, port)
    url = url_of(listener)
    print(f"The Vertex AI emulator is listening on {url}\nPoint a gateway at it with:")
    print(f"  GATEWAY_VERTEX_BASE_URL={url} GATEWAY_ACCESS_TOKEN=test GOOGLE_CLOUD_PROJECT=test", flush=True)
    emulator_server().run([listener])
