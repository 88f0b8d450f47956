"""Messages' images and PDFs: reading a caller's, storing, loading, moving and removing them."""
