"""Runs the command line for `python -m bmexplore`."""

from bmexplore.cli.main import main

main()
