"""Training the RML-DGATs network. Only `contract` can be imported without loading torch."""
