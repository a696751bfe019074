"""rocprofv3's three outputs. `rocpd`, `results_json` and `csv_files` are formats, and all hand over to `events`."""
