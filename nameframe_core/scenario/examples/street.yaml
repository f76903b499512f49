# Eight towns, each filmed at one place, with traffic and people. Metres; x east, y north, z up.
name: street
seed: 7
scene: street
frames: 6                                # in each sequence
sequence: {count: 8, step_s: 0.05, stride: 8}
render: {samples: 4}                     # 16 is smoother, and slower

camera:
  resolution: [768, 432]
  fov_deg: 65
  place: {each: [car, pole, sidewalk, car, pole, sidewalk, car, overhead]}  # `each` takes them in turn
  # Or give your own place. A junction is at the origin of every town, and traffic keeps right:
  # position: [-23, -7.7, 3.7]
  # look_at: [0, -3, 0.8]

town:
  every: 1                               # a new town for each sequence
  district: {each: [downtown, downtown, suburb, suburb, downtown, downtown, country, suburb]}
  lanes: {choice: [1, 1, 2]}             # in each direction
  lane_width: {uniform: [3.2, 3.7]}
  bends: {uniform: [0.3, 1]}
  slope: {uniform: [0, 0.06]}
  wear: {uniform: [0, 1]}

environment:
  time_of_day: {each: [day, golden]}     # or low_sun, dusk, night
  clouds: {uniform: [0.1, 0.6]}
  rain: 0                                # to 1
  fog: 0                                 # likewise

ambient: {vehicles: 110, people: 80}     # most are near the camera; half of the vehicles are parked

# Your own actors come on top of those. Autopilot puts each in the nearest lane, or on the nearest sidewalk.
# actors:
#   - {class: bus, model: builtin:coach, autopilot: true, region: [[18, 1], [26, 2]]}
