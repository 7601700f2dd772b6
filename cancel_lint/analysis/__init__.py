"""What the rules share: outlines, resolved names, flow graphs and function summaries."""
