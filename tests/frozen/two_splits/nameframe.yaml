dataset: {format: yolo, val_frac: 0.4}
