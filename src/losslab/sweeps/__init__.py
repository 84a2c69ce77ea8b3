"""Many trials: planning, searching and launching."""
