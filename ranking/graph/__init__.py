"""The live graph: the store's present state in arrays, kept current from the change log."""
