"""Maximum likelihood for censored, interval and truncated responses."""
