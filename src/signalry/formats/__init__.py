"""Other people's files, in and out: tables, EGG dumps, refbank and CoGen."""
