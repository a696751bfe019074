"""Where each rank was last seen, and whether the job hangs. It reads a bounded part of each file, mostly its end."""
