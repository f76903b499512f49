seed: 2
frames: 3
modalities: [rgb]
render: {samples: 4}
camera: {resolution: [32, 18], position: [-5, 0, 2]}
ground: {surface: plain}
actors: [{class: crate, model: "builtin:box", count: 2, region: [[-1, -2], [2, 2]]}]
