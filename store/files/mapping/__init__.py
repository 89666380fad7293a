"""Step 2: from the columns of a `RawTable` to the fields of a record."""
