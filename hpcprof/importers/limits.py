"""Bounds on what a trace may hold. Each is far above any real trace, and a reader refuses as soon as one is passed."""

NESTING = 256  # levels of JSON, or of types in CTF metadata
FIELD_BYTES = 16 << 20  # one name, line or event
DECOMPRESSED_BYTES = 1 << 40
# Real traces compress to between a 5th and a 50th. A small file may exceed the ratio, since it cannot do harm.
COMPRESSION_RATIO = 500
RATIO_FROM_BYTES = 256 << 20
PROCESSES = 65536  # in one file
TIME_NS = 1 << 61  # the year 2043 on the wall clock
