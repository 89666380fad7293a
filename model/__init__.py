"""The RML-DGATs network, its losses, inference without torch, and the bundle format."""
