"""What a run or study keeps of the people who played in it."""
