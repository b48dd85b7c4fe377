"""The interface that executes the tasks of a partitioned run, and its single-machine implementation."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl

from idr_platform.resolution.cluster.components import label_components

# Strings as offsets are smaller than polars' string views, and much faster to read back. Compression would
# cost more time than it saves on disk.
IPC_COMPAT_LEVEL = pl.CompatLevel.oldest()

type ShuffleBlock = Sequence[pl.DataFrame]
type Emit[Task] = Callable[[Task], Iterable[tuple[int, ShuffleBlock]]]
type Gather[Result] = Callable[[int, list[ShuffleBlock]], Result]


class Engine(Protocol):
    """Task results go to the driver, so they must be small. Tables go through shuffles or shared storage."""

    def map[Task, Result](self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Apply `function` to each of `tasks`, and return the results in order."""

    def shuffle[Task, Result](
        self, emit: Emit[Task], tasks: Sequence[Task], bucket_count: int, gather: Gather[Result]
    ) -> list[Result]:
        """Call `emit` on each task, then `gather` on the blocks of each bucket, even if it has none."""

    def label_components(self, edge_directory: Path, node_count: int, label_directory: Path) -> None:
        """Read Parquet files of edges (left, right), and write each node's component label (node, label).

        A node that is its own label may be omitted.
        """


def serialise_block(block: ShuffleBlock) -> list[bytes]:
    return [frame.write_ipc(None, compat_level=IPC_COMPAT_LEVEL).getvalue() for frame in block]


def deserialise_block(buffers: Iterable[bytes]) -> ShuffleBlock:
    return [pl.read_ipc(buffer) for buffer in buffers]


class LocalEngine:
    """An Engine that runs tasks in threads, and shuffles through files in `directory`."""

    WORKER_COUNT = 2  # much of a task is single-threaded

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def map[Task, Result](self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        with ThreadPoolExecutor(self.WORKER_COUNT) as pool:
            return list(pool.map(function, tasks))

    def shuffle[Task, Result](
        self, emit: Emit[Task], tasks: Sequence[Task], bucket_count: int, gather: Gather[Result]
    ) -> list[Result]:
        shuffle_directory = Path(tempfile.mkdtemp(dir=self.directory))

        def write_blocks(task: Task) -> None:
            for bucket, block in emit(task):
                (shuffle_directory / str(bucket)).mkdir(exist_ok=True)
                block_directory = Path(tempfile.mkdtemp(dir=shuffle_directory / str(bucket)))
                for index, buffer in enumerate(serialise_block(block)):
                    (block_directory / str(index)).write_bytes(buffer)

        def read_blocks(bucket: int) -> list[ShuffleBlock]:
            blocks = [
                deserialise_block(path.read_bytes() for path in sorted(block_directory.iterdir()))
                for block_directory in sorted(shuffle_directory.glob(f"{bucket}/*"))
            ]
            shutil.rmtree(shuffle_directory / str(bucket), ignore_errors=True)
            return blocks

        self.map(write_blocks, tasks)
        return self.map(lambda bucket: gather(bucket, read_blocks(bucket)), range(bucket_count))

    def label_components(self, edge_directory: Path, node_count: int, label_directory: Path) -> None:
        edges = pl.scan_parquet(sorted(edge_directory.iterdir()), glob=False).cast(pl.Int32).collect()
        labels = label_components(edges["left"].to_numpy(), edges["right"].to_numpy(), node_count)
        label_directory.mkdir()
        pl.DataFrame({"node": np.arange(node_count), "label": labels.astype(np.int64)}).write_parquet(
            label_directory / "all.parquet", compression="lz4"
        )
