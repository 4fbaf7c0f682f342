"""Immutable results of a fit."""
