"""Generalised linear models, by maximum likelihood and with bounded influence."""
