train: images/train
val: images/val
nc: 1
names:
  0: "crate"
