"""The entry point. A command's module is imported only when the command runs, to keep startup fast."""

import gc
import importlib
import os
import sys
from typing import NamedTuple

import click

from idr_platform.errors import IdrError
from idr_platform.store.journal.errors import JournalUnavailableError


class LazyCommand(NamedTuple):
    """A command that `idr --help` lists without importing it."""

    module_name: str  # in this package; it defines a function with the command's name
    summary: str


COMMANDS = {
    "demo": LazyCommand("demo", "Resolve a sample retailer and suggest next steps."),
    "init": LazyCommand("init", "Profile files and write idr.yaml."),
    "run": LazyCommand("run", "Resolve new input and publish a snapshot."),
    "show": LazyCommand("show", "Show the profile of a record, an identifier or a profile id."),
    "export": LazyCommand("export", "Write a table as CSV, Parquet or DuckDB."),
    "sql": LazyCommand("export", "Query the published tables."),
    "why": LazyCommand("why", "Explain why two records are one person, or why they are not."),
    "merge": LazyCommand("decide", "Declare that two records are one person."),
    "split": LazyCommand("decide", "Declare that two records are different people."),
    "retract": LazyCommand("decide", "Retract a record, a file or a source."),
    "block": LazyCommand("decide", "Stop an identifier from linking records."),
    "undo": LazyCommand("decide", "Undo a decision."),
    "review": LazyCommand("review", "Work through the review queue."),
    "access": LazyCommand("privacy", "Export all stored data about a person."),
    "erase": LazyCommand("privacy", "Erase a person immediately and permanently."),
    "opt-out": LazyCommand("sync", "Withdraw a person's consent."),
    "sync": LazyCommand("sync", "Synchronise the destinations with the snapshot."),
    "preview": LazyCommand("preview", "Show the effect of a change without publishing it."),
    "approve": LazyCommand("gate", "Release a held run or a held sync."),
    "rollback": LazyCommand("gate", "Return to an earlier snapshot."),
    "evaluate": LazyCommand("evaluate", "Score the profiles against labels."),
    "model": LazyCommand("model", "Show the matching model's weights and blocking rules."),
    "serve": LazyCommand("serve", "Start the explorer, the profile API and the event collector."),
    "token": LazyCommand("token", "Create, list and revoke the server's tokens."),
    "registry": LazyCommand("registry", "Manage the registry of organisations and its quarantine."),
    "status": LazyCommand("status", "Report health, with an exit code for monitoring."),
    "backup": LazyCommand("backup", "Write a consistent copy of the store."),
    "restore": LazyCommand("backup", "Restore the store from a backup."),
    "dev": LazyCommand("dev", "Start the Dagster UI and daemon."),
    "daemon": LazyCommand("services", "Run the Dagster daemon alone, as a service."),
    "ui": LazyCommand("services", "Run the Dagster UI alone, as a service."),
}


class LazyGroup(click.Group):
    """Imports commands on demand, and reports expected errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = f"{__package__}.{COMMANDS[cmd_name].module_name}"
        if name not in sys.modules:
            # Imported objects live until exit, so garbage collection passes over them are wasted.
            gc.disable()
            importlib.import_module(name)
            gc.freeze()
            gc.enable()
        return getattr(sys.modules[name], cmd_name.replace("-", "_"))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.summary) for name, command in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The reader, such as `head`, has exited. Redirect stdout so that the final flush succeeds.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except (IdrError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except JournalUnavailableError as error:
            raise click.ClickException(f"The store's journal cannot be used: {error}.") from error


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="idr-platform")
def main() -> None:
    """Join customer records into one profile per person."""
