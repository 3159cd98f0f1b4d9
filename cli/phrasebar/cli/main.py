"""The command tree and its exit codes."""

import os
import sys
from typing import Any

import typer

from phrasebar.cli.commands import client, gateway, logs, model, policy, server, training
from phrasebar.cli.output import configure_logging
from phrasebar.errors import ConflictError, PhrasebarError, StoreError

EXIT_FAILED = 1
EXIT_TRY_AGAIN = 75  # EX_TEMPFAIL


def build_command() -> Any:
    app = typer.Typer(
        help="Phrase suggestions that learn from what writers accept.\n\n"
        "Each option is also read from a variable: --key-file from PHRASEBAR_KEY_FILE.\n\n"
        "Example: phrasebar demo",
        rich_markup_mode=None,
        add_completion=False,
    )
    for commands in (client, server, gateway, training, logs, model, policy):
        app.add_typer(commands.app)
    root = typer.main.get_command(app)
    _finish(root)
    return root


def _finish(command: Any) -> None:
    """Name each option's variable, and keep examples from being wrapped."""
    command.help = command.help.replace("\n\nExample:", "\n\n\b\nExample:")
    for parameter in command.params:
        if long_names := [name for name in parameter.opts if name.startswith("--")]:
            usual = "PHRASEBAR_" + long_names[0][2:].upper().replace("-", "_")
            parameter.envvar = parameter.envvar or usual
    for child in getattr(command, "commands", {}).values():
        command.no_args_is_help = True
        _finish(child)


def main() -> None:
    # The matrices are small: threads would only spin, and cannot survive the server's fork.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Arrow's own allocator holds on to freed memory, which numpy could have used.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    configure_logging()
    try:
        build_command()(prog_name="phrasebar")
    except (PhrasebarError, OSError) as error:
        named_file = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if named_file else str(error)  # type: ignore[union-attr]
        print("error:", *message.split(), file=sys.stderr)
        sys.exit(EXIT_TRY_AGAIN if isinstance(error, StoreError | ConflictError) else EXIT_FAILED)
