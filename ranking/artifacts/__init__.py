"""What training learned, and which parts of it a request may use."""
