"""The tokens that a function holds, and the work and children that need one."""
