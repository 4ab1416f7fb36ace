"""Reads and writes users' tables, whatever their format. It knows nothing of MDPs."""
