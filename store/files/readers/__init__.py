"""Step 1: from a file's bytes to a `RawTable` of unparsed text."""
