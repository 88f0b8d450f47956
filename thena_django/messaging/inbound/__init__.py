"""A message on its way in: `webhook`, `store`, `route`, `media`, `start_run`."""
