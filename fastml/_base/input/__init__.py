"""From data as users hold it to what the kernels take."""
