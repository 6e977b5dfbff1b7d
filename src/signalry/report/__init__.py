"""Reports: results as one HTML file that works offline."""
