dataset: {format: [yolo, coco], val_frac: 0}
