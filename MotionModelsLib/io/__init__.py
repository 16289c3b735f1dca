"""Files in and out. Other coordinate conventions are converted to RAS here."""
