"""The tape: model replies, keyed by hashes of what the model was given."""
