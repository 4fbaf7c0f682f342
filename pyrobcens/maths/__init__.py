"""Losses, error laws, robust scales and linear algebra. Nothing here knows about data frames."""
