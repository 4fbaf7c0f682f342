"""M-estimators: `m`, `gm` and `rreg`."""
