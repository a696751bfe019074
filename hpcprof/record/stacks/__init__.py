"""The stacks of a rank that makes no progress. `watch` runs in the recorder, and the rest in a child of it."""
