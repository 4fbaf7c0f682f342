"""One module for each family, whose `SUBJECTS` say what the study records of it."""
