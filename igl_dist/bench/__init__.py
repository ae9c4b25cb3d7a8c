"""`igl bench`. `catalogue` lists the benchmarks, and `runner.run_benchmarks` runs them."""
