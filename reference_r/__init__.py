"""The R references: a pinned environment, one bridge to it, and an adapter for each function."""
