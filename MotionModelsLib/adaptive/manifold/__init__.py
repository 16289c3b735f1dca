"""The autoadaptive motion model of Baumgartner et al. (2016): manifold alignment of 2D motion fields."""
