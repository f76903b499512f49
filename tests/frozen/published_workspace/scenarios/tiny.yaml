name: tiny
frames: 2
sequence: {step_s: 0.1}
camera: {resolution: [32, 24], fov_deg: 90, position: [-5, 0, 1], look_at: [0, 0, 1]}
actors:
  - {class: crate, model: "builtin:box", size: [2, 2, 2], position: [0, 0, 0], color: "#c03020"}
