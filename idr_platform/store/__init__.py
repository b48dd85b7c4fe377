"""The on-disk format: snapshots, the manifest, the journal, locks and integrity checks."""
