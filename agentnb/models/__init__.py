"""Talks to models: a file per wire protocol, endpoints as data, and the repairs that small models need."""
