"""Converts errors to Dagster failures that contain no personal values."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from idr_platform.errors import IdrError
from idr_platform.store.journal.errors import JournalUnavailableError

logger = logging.getLogger("idr_platform")


@contextmanager
def convert_errors() -> Iterator[None]:
    """Raise a Failure with the message of an expected error, or with only the traceback of any other."""
    try:
        yield
    except (IdrError, OSError, JournalUnavailableError) as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    except Exception as error:
        # The message may quote data, which an erasure could not delete from the run history.
        logger.info(f"{type(error).__name__}: {error}")
        trace = "".join(traceback.format_tb(error.__traceback__))
        raise dg.Failure(f"{trace}{type(error).__name__}, which is a bug in idr-platform.") from None
