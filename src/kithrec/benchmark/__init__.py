"""Black-box benchmarks of every command and route, through the command line and HTTP."""
