"""`losslab inspect`: numerical checks and plots of any loss, with no data and no model."""
