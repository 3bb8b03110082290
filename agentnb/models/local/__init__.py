"""The embedded model: llama.cpp from a wheel, in a child process."""
