"""Lets `python -m offbeat.daemon.cli` stand in for the `offbeat` command."""

from offbeat.daemon.cli import main

main()
