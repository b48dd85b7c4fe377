"""One pandera model per table. The descriptions are the source of docs/tables.md.

pandera is slow to import, so import these modules only where a frame is validated.
"""
