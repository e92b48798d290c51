"""What the work runs on: settings, devices, processes, retries, progress and errors."""
