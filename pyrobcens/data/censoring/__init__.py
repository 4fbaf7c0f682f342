"""From limits, flags and a laboratory's cells to a censored response."""
