"""What each signal is worth, in the natural log of the odds that a row is the evidence."""

# Written by `python -m benchmarks.refit`.
FITTED = {
    "words": 1.22,
    "asks": -0.2,
    "passage": 2.08,
    "meaning": 1.93,
    "nearby": 1.88,
    "answers": 1.45,
    "session": 2.2,
    "introduces": 2.06,
    "setting": 0.49,
    "person": 2.53,
    "named_first": 0.96,
    "i": 3.85,
    "first_hand": 2.06,
    "dated": 0.94,
    "in_window": 2.23,
    "near_window": 1.26,
    "length": 0.69,
    "about_self": 0.62,
    "opens": 0.78,
    "tells_when": 1.97,
    "tells_amount": 0.68,
    "tells_name": 1.56,
    "standing_wish": 3.42,
}
# The data that the others are fitted on has too few questions that bring these into play.
CHOSEN = {
    "keywords": 4.0,
    "own_match": 3.0,
    "you": 2.5,
    "place": 1.5,
    "in_order": 1.0,
    "next_in_order": 1.0,
    "only_the_event": -6.0,
    "recency": 5.0,
    "tells_change": 3.0,
    "restated": -0.7,
}
WEIGHTS = FITTED | CHOSEN
