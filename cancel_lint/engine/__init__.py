"""Everything between the rules and a front end: settings, suppression, baseline, fixes, cache, workers."""
