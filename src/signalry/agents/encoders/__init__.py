"""Networks that turn an item into features."""
