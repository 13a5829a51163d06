"""Taking things out of a bank: forgetting hides them, and erasing destroys them."""
