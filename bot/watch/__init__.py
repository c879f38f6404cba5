"""Keep confirmed repros as benchmarks, measure them at each tick, and investigate the steps in their history."""
