"""From the live graph and a model to a list. `pipeline.py` runs the stages that a config in `rankers/` names."""
