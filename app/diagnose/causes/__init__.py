"""One module a cause. Each gives `suspects(case)`, or `findings(case)` if it tests itself."""
