"""The four faces of the engine, and what they share."""
