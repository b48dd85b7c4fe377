"""Where a source's files are: on disk, in object storage, in a ZIP archive or behind a table's log."""
