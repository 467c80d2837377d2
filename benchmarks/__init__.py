"""Speed, as ratios against plain versions measured in the same run."""
