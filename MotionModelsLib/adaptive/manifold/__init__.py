"""The autoadaptive manifold model of Baumgartner et al. (2016)."""
