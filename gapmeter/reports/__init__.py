"""Results as sentences, JSON, plots and HTML pages."""
