"""Aligns clocks from the job's own communication. Here a clock is a number, and stands for all that samples join."""
