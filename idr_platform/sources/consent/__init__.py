"""Interpret the columns and files of a source that bear on consent."""
