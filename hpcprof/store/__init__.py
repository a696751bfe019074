"""The rank file: its schema, its one writer and its one reader."""
