"""CTF 1.8 in the two layouts of ROCm's plugins, which Trace Compass's ROCm analysis knows. Each rank is a trace."""
