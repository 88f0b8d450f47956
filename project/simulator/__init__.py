"""A phone, and a stand-in for Meta's service, to try WhatsApp with no account."""
