"""How often the default intervals cover, and the default tests reject."""
