"""Items in the forms that agents take: pixels and feature vectors."""
