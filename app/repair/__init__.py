"""Making better models."""
