"""The kernels that every tree and forest shares: ranking, growing and descending."""
