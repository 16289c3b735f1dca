"""Motion models personalised from a cohort, after Peressutti et al. (2014)."""
