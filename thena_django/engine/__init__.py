"""The workflow interpreter. It imports no Django: a `Host` lends it what it needs."""
