# Stills from a car, for training a detector of road users. It takes about 20 minutes of one core.
name: street_drive
seed: 1
scene: street
frames: 600
modalities: [rgb, amodal]
render: {samples: 4}

camera:
  resolution: [938, 280]                 # or your own camera's size, with its `calibration`
  fov_deg: 81
  place: car
  roll_deg: {normal: [0, 1]}
  effects:
    exposure_ev: {uniform: [-0.7, 0.9]}
    white_balance_k: {uniform: [5200, 7800]}
    contrast: {uniform: [1, 1.7]}
    blur_px: {uniform: [0, 0.7]}
    noise: {uniform: [0, 4]}
    jpeg_quality: {uniform: [70, 95]}

town:
  every: 10                              # stills in each town
  district: {each: [suburb, downtown, suburb, country]}
  lanes: {choice: [1, 1, 2]}
  lane_width: {uniform: [3.2, 3.7]}
  bends: {uniform: [0, 1]}
  slope: {uniform: [0, 0.07]}
  wear: {uniform: [0, 1]}

environment:
  time_of_day: {choice: [day, day, day, golden, low_sun]}
  clouds: {uniform: [0, 0.9]}

ambient: {vehicles: {uniform: [30, 150]}, people: {uniform: [10, 90]}}
