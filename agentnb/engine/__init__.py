"""The loop and everything it works on. Plain synchronous code that knows no screen, store or server."""
