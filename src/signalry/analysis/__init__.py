"""What turns trials or agents into figures."""
