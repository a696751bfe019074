"""Other tools' traces, as rank files."""
