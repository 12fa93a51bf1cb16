"""`causal-parity demo`: two published effects, four estimators, both languages."""
