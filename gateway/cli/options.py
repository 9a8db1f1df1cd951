"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None, typer.Option("--config", envvar="GATEWAY_CONFIG", metavar="FILE", help="The YAML settings file.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Demo = Annotated[bool, typer.Option("--demo", help="Use the built-in emulator in place of Vertex AI.")]
