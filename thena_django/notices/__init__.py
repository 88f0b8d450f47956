"""Notices to staff: raised with the change that causes them, and sent by e-mail or webhook."""
