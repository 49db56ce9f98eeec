"""Times Quern beside its peers. `benches/compare.py` is the command."""
