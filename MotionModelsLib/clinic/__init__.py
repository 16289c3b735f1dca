"""What is derived from motion estimates: forecast, gate, envelope, accumulation."""
