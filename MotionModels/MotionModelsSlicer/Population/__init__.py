"""The PopulationMotion module: a motion model for one static image, personalised from a cohort."""
