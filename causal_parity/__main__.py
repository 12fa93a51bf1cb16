"""`python -m causal_parity` is the `causal-parity` command."""

from causal_parity.cli import main

main()
