"""Tools: how a function becomes one, and a file for each built-in."""
