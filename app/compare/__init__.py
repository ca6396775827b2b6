"""Pairing two sides and measuring how they differ."""
