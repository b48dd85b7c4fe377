"""The programs that the benchmarks compare with. Each is a script, timed as a whole process."""
