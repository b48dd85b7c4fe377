"""Schema inference for `idr init`: derive a source's settings from its column names and values."""
