"""The tables and figures of the paper by Huang, Zhang and Wu, regenerated."""
