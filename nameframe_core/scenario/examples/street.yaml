# A junction in town, with traffic and people. Metres; x east, y north, z up.
# The seed builds the town. Its central junction is at the origin, and traffic keeps right.
name: street
seed: 7
scene: street
frames: 10                               # in each sequence
sequence: {count: 5, step_s: 0.05, stride: 5}  # four frames a second; at 2, many look alike
render: {samples: 8}                     # 16 is smoother, and slower

camera:
  resolution: [640, 360]
  fov_deg: 70
  position: {uniform: [[-23.5, -7.9, 3.6], [-22.5, -7.5, 3.9]]}
  look_at: {uniform: [[0, -3.5, 0.6], [0, -2.5, 1.0]]}
  # To ride in a car instead, give one of the actors `name: hero`, and use:
  # attach_to: hero
  # position: [0.8, 0, 1.5]
  # look_at: [20, 0, 1]

environment:
  time_of_day: {choice: [day, day, golden]}    # or dusk, night
  clouds: {uniform: [0.1, 0.6]}
  rain: 0                                      # to 1

ambient: {vehicles: 110, people: 120}          # all over town; half of the vehicles are parked

# These start near the camera. Autopilot puts each in the nearest lane, or on the nearest pavement.
actors:
  - {class: bus, model: builtin:bus, autopilot: true, region: [[18, 1], [26, 2]]}
  - {class: truck, model: builtin:truck, autopilot: true, region: [[26, -2], [32, -1]]}
  - {class: car, model: builtin:hatchback, autopilot: true, region: [[-22, -2], [-15, -1]]}
  - {class: car, model: builtin:taxi, autopilot: true, region: [[-16, 1], [-14, 2]]}
  - {class: car, model: builtin:suv, autopilot: true, region: [[14, -2], [18, -1]]}
  - {class: car, model: builtin:sedan, autopilot: true, count: 2, region: [[32, 1], [50, 2]]}
  - {class: person, model: builtin:person, autopilot: true, count: 8, region: [[-16, -9.3], [-9, -7.1]]}
  - {class: person, model: builtin:person, autopilot: true, count: 5, region: [[-8, 7.1], [20, 9.3]]}
  - {class: person, model: builtin:person, autopilot: true, count: 6, region: [[8, -9.3], [20, -7.1]]}
