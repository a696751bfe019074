"""Reads a JSON document of any size in bounded memory."""
