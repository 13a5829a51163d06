"""What each signal is worth."""

WEIGHTS = {
    "words": 4.0,
    "meaning": 3.0,
    "turn_before": 1.5,
    "turn_after": 0.7,
    "speaker": 2.0,
    "role": 1.0,
    "said": 1.0,
    "near": 1.0,
    "happened": 1.0,
    "related": 1.0,
}
