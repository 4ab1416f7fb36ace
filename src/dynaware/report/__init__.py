"""Figures and the HTML report, drawn from saved results alone."""
