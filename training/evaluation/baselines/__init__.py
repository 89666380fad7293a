"""The paper's eight baselines, as torch modules on one training loop."""
