"""Discovers benchmarks by file name: the module NAME defines a click command called `benchmark`."""

import importlib
from pathlib import Path

import click


class Benchmarks(click.Group):
    def list_commands(self, ctx):
        return sorted(
            path.stem
            for path in Path(__file__).parent.glob("*.py")
            if not path.stem.startswith(("_", "test_"))
        )

    def get_command(self, ctx, name):
        if name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{__package__}.{name}").benchmark


if __name__ == "__main__":
    Benchmarks(help="Compare the run times of whole processes. Requires the `benchmark` extra.")()
