"""The compiled engine: held trees with no contact, a candidate in each SIMD lane."""
