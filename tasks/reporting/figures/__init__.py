"""Drawing code for the pipeline and `srcg plot`. Functions take numbers and return figures."""
