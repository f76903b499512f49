"""COCO: instances and keypoints."""
