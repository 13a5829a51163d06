"""What each signal is worth, in the natural log of the odds that a row is the evidence."""

# Written by `python -m benchmarks.refit`.
FITTED = {
    "words": 1.3,
    "asks": -0.21,
    "passage": 2.13,
    "meaning": 2.13,
    "nearby": 1.87,
    "answers": 1.44,
    "session": 2.17,
    "introduces": 2.04,
    "setting": 0.46,
    "person": 2.52,
    "named_first": 1.01,
    "i": 3.81,
    "first_hand": 2.08,
    "dated": 0.94,
    "in_window": 2.24,
    "near_window": 1.26,
    "length": 0.72,
    "about_self": 0.61,
    "opens": 0.78,
    "tells_when": 1.98,
    "tells_amount": 0.72,
    "tells_name": 1.57,
    "standing_wish": 3.37,
}
# The data that the others are fitted on has too few questions that bring these into play.
CHOSEN = {
    "keywords": 4.0,
    "you": 1.5,
    "in_order": 1.0,
    "next_in_order": 1.0,
    "only_the_event": -3.0,
    "recency": 4.0,
    "memory": 0.1,
}
WEIGHTS = FITTED | CHOSEN
