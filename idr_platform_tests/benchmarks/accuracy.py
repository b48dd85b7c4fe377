"""Benchmarks pairwise F1 on labelled data, with the unedited settings that `idr init` writes."""

import shutil
import tempfile
from pathlib import Path

import click
import polars as pl

from idr_platform_tests.benchmarks.harness.accuracy import read_keyring, score_pairs
from idr_platform_tests.benchmarks.harness.timing import build_idr_command, time_process


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def benchmark(data):
    """Measure the pairwise F1 of `idr init records.csv && idr run` on each labelled set in DATA.

    A set is a directory with `records.csv` and `truth.csv` (`record_id`, `entity_id`). DATA may be one.
    """
    data_sets = sorted(
        truth.parent for pattern in ("truth.csv", "*/truth.csv") for truth in data.glob(pattern)
    )
    if not data_sets:
        raise click.ClickException(f"{data} has no directory with a truth.csv.")
    click.echo(f"{'set':24}{'records':>9}{'precision':>11}{'recall':>8}{'F1':>8}{'seconds':>9}")
    for directory in data_sets:
        with tempfile.TemporaryDirectory() as scratch:
            project = Path(scratch)
            shutil.copyfile(directory / "records.csv", project / "records.csv")
            time_process(build_idr_command("init", "records.csv"), project)
            seconds = time_process(build_idr_command("run"), project).seconds
            keyring = read_keyring(project)
        truth = pl.read_csv(directory / "truth.csv", infer_schema=False).with_columns(
            source=pl.lit("records")
        )
        precision, recall, f1 = score_pairs(keyring, truth)
        click.echo(
            f"{directory.name:24}{truth.height:9,}{precision:11.4f}{recall:8.4f}{f1:8.4f}{seconds:9.1f}"
        )
