"""The two WhatsApp services: Meta's Cloud API and Evolution."""
