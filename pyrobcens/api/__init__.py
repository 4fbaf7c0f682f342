"""The estimators that choose a family by the form of their formula."""
