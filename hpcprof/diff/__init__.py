"""What changed between two runs. It reads their reports only."""
