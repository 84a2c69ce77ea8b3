"""The LightningModule, and what it trains with: the objective, schedules, capture and weight averaging."""
