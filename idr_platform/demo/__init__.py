"""Synthetic customer data with ground truth, for the demo, the tests and the benchmarks.

`retailer.write_retailer` writes a retailer's exports, `people.write_people` three customer lists, and
`events.write_events` a large event log. The same seed and size always give the same files.
"""
