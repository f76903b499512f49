# A storage yard, drawn anew for each frame. Metres; x east, y north, z up.
# Any value can be drawn: {uniform: [a, b]}, {normal: [mean, sd]} or {choice: [...]}.
name: yard
seed: 7
scene: ground
frames: 40

camera:
  resolution: [640, 360]
  fov_deg: {uniform: [50, 65]}
  position: {uniform: [[-9.5, -4, 1.5], [-7, 4, 4]]}
  look_at: {uniform: [[-1.5, -1, 0.2], [0, 1, 0.8]]}

environment:
  time_of_day: {choice: [day, day, golden]}
  clouds: {uniform: [0.1, 0.7]}

ground:
  surface: {choice: [concrete, tiles, dirt, grass]}

actors:
  - class: crate
    model: builtin:box
    size: {uniform: [[0.7, 0.7, 0.6], [1.4, 1.1, 1.1]]}
    surface: planks
    color: {choice: ["#b98a55", "#9a6b3f", "#d0ab76"]}
    count: {uniform: [2, 5]}
    region: [[-3, -4], [4, 4]]

  - class: barrel
    model: builtin:cylinder
    size: [0.6, 0.6, 0.9]
    color: {choice: ["#1f5fb0", "#b3261e", "#2e7d4f", "#e0b020"]}
    count: {uniform: [2, 4]}
    region: [[-3, -4], [4, 4]]

  - class: cone
    model: builtin:cone
    size: [0.42, 0.42, 0.72]
    surface: stripes
    color: "#f2600c"
    count: {uniform: [2, 4]}
    region: [[-4, -3], [2, 3]]

  - class: ball
    model: builtin:sphere
    height: {uniform: [0.3, 0.7]}
    count: {uniform: [1, 4]}
    region: [[-4, -3], [2, 3]]

  # Your own model. The path starts from this file's folder.
  # - {class: robot, model: models/robot.glb, height: 1.2, count: 3}
