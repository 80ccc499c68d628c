"""Everything on the disk: the state folder, the journal, checkpoints, model versions and model files."""
