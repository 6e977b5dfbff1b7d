"""Studies, in which systems learn English from success and failure."""
