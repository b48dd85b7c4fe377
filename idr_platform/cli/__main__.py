"""Runs the command line as `python -m idr_platform.cli`."""

from idr_platform.cli.main import main

if __name__ == "__main__":
    main(prog_name="idr")
