"""The app that the tests install: workflows that child processes must know too."""
