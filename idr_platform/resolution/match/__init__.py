"""Probabilistic matching with the Fellegi-Sunter model.

The data flows through match_records, features, blocking, comparisons, scoring and merge. `training` fits the
model that configures them.

A *match record* is a row of `match_records.select_match_records`: signature, source, record_id and one text
column per compared value. Pairs are two equally long arrays of row indices, `left` and `right`. A *match
weight* is a log2 Bayes factor, in bits.
"""
