# A closed course with two forks, which an expert driver laps. Each lap is a sequence of 40 s.
# Export it with `--format semantic`: each line of the manifest has the pose and the route.
name: track
seed: 7
scene: track

track:
  loops: 2            # laps; the branches are drawn anew for each
  stride: 20          # steps of 0.05 s between frames
  steer_noise: 0.1    # makes the car weave, so that the frames show it recovering

camera:               # with no position, it looks ahead from the expert's car
  resolution: [640, 360]
  fov_deg: 90

environment:
  time_of_day: {choice: [day, golden]}

ambient: {vehicles: 4}    # oncoming
