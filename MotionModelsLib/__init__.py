"""The MotionModels engine: dense 3D respiratory motion from MR. Research software, not a medical device."""

__version__ = "0.1.0"
NOTICE = "Research software, not a medical device."
