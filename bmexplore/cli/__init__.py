"""The command line: arguments and printing.

A command imports heavy modules inside its function, so that --help answers at once. typer shows a
command's docstring as its help.
"""
