"""Step 5: from the staged rows to the store, in short transactions."""
