"""YOLO as Ultralytics and Darknet lay it out: boxes, polygons and keypoints."""
