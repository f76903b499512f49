"""What is in the scene at each step. The world knows no runtime."""
