"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

import sys

import typer

from gateway.cli import batch, doctor, explain, importing, keys, models, serving
from gateway.server.imports import prepare_imports
from gateway.settings import SetupError

app = typer.Typer(
    help="One small process that makes all of Vertex AI answer like OpenAI.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(serving.serve)
app.command()(doctor.doctor)
app.command()(explain.explain)
app.command()(models.models)
app.command()(batch.batch)
app.command()(serving.emulator)
app.add_typer(keys.app, name="keys")
app.add_typer(importing.app, name="import")


def main() -> None:
    prepare_imports()
    try:
        app()
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
