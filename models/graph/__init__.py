"""SRCG: the graph network and its plasticity."""
