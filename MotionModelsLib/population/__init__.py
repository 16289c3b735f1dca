"""Motion models personalised from a cohort, after Peressutti et al. (2014)."""

METHODS = ("regression", "naf", "cluster", "anatomy", "average")
"""Ways to personalise. The first is the default; the rest are the paper's PERNAF, PERCLUST, PERNAFANAT and AVPOP."""

MOTIONS = ("auto", "affine", "deformable")
"""How a subject's dynamics are registered."""

UNITS = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "arbitrary": None}
"""Millimetres of diaphragm motion per unit of a signal."""
