"""Games, which deal boards from any world and score picks, and the players who play them."""
