"""Plans and executes runs. Connects the pure resolution functions to the sources and the store."""
