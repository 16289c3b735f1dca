"""The parts of MotionModels that need Slicer."""
