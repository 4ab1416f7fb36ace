"""Joins the parts: from a name or path to a model, and from a result to its folder."""
