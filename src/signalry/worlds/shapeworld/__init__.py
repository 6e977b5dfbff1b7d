"""One small coloured shape on black, and logical concepts over such shapes."""
