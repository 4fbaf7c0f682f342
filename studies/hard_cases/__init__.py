"""Awkward but ordinary data, on which the library and R are marked by an independent judge.

Run ``python -m studies.hard_cases``. The judges import nothing from the library.
"""
