"""The messaging services, and the inboxes that the settings make of them."""
