"""S- and MM-estimators."""
