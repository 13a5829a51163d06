"""Whether remembered procedures help an agent act, and how many tokens they take."""
