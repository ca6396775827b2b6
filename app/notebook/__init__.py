"""A comparison in a notebook: a live widget, and a summary that outlasts the kernel."""
