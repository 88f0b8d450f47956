"""Documents and datasets: uploading, passages, corrections, and who searches what."""
