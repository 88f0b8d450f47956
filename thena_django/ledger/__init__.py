"""What was spent on models, by day, tenant, workflow and model, and the ceilings on it."""
