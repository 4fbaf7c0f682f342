"""The losses of M-, S- and MM-estimation."""
