"""The file formats of models, policies, logs and counts, one module for each."""
