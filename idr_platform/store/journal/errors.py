"""The exceptions that the journal raises, so that code outside the store need not import sqlite3."""

import sqlite3

JournalError = sqlite3.Error
# The journal is locked or read-only, or the disk is full. The message contains no stored value.
JournalUnavailableError = sqlite3.OperationalError
