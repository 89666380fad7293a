"""Step 4: testing each inference against the data. One that fails raises `AmbiguousInputError`."""
