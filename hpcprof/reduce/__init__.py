"""Turns a launch's rank files into report.json, in bounded memory. `pipeline.py` is the place to start reading."""
