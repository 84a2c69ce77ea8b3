"""The LightningModule, its step and its callbacks."""
