"""File formats, one module for each, and the table layer that several of them share."""
