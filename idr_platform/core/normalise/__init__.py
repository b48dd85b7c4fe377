"""Value normalisation, shared by ingestion, look-up, erasure and sync.

Erasure logs store hashes of normalised values, so a change to any result here needs a migration.
"""
