"""Full runs that exceed the memory budget or use Spark: the same stages, one partition at a time."""
