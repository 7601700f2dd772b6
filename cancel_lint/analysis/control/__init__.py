"""The flow graph, with edges for exceptions and cancellation, and the fate of a caught one."""
