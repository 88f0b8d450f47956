"""Requests through the vendors' SDKs, whatever their wire format."""
