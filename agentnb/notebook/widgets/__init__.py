"""Widgets. They add controls; answers and traces stay static outputs."""
