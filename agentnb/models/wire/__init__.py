"""HTTP providers, one file per wire protocol."""
