"""Stored data: one SQLite database, session logs, and what the user has approved."""
