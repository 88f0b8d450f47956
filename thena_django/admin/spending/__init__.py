"""The ledger as staff read it: by day, tenant, workflow and model, and as CSV."""
