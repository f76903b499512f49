{% from "parts.yaml" import model, as_made with context %}
# Videos of a conveyor, for detection, tracking and 6D pose of {{ summary }}.
# Lengths are metres. Any value can be drawn: {uniform: [a, b]} or {choice: [...]}.
name: {{ name | quoted }}
seed: 1
scene: ground
frames: 20  # in each sequence
sequence: {count: 20, step_s: 0.05, stride: 4}
render: {samples: 4}
{% if photos %}
photos: {{ photos | quoted }}  # textures for the floor; none of them may show the part
{% endif %}

camera:
  resolution: [640, 480]
  fov_deg: {uniform: [45, 55]}  # or your own camera's K: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]
  look_at: [0, 0, {{ m(1) }}]
  orbit:
    distance: {uniform: [{{ m(5) }}, {{ m(6.5) }}]}
    elevation_deg: {uniform: [60, 90]}
    azimuth_deg: {normal: [-90, 8]}  # the belt runs from left to right
  effects:
    exposure_ev: {normal: [0, 0.3]}
    white_balance_k: {uniform: [5000, 7000]}
    noise: {uniform: [0, 4]}

environment:
  indoor:
    lamps: {uniform: [1, 3]}
    temperature_k: {uniform: [4500, 7000]}
    fill: {uniform: [0.4, 0.8]}
    ceiling: {{ m(15) }}

ground:
  size: {{ m(40) }}
  surface: {choice: [{{ image }}, concrete, planks, plain]}
  color: {uniform: [[90, 90, 90], [200, 200, 200]]}

conveyor:
  speed_mps: {uniform: [{{ m(1.5) }}, {{ m(2.5) }}]}
  length: {{ m(12) }}
  width: {{ m(3.5) }}
  height: {{ m(1) }}
  color: {choice: [[45, 48, 52], [40, 95, 70], [50, 85, 140], [200, 200, 195]]}

actors:
{% for group in tiers[0].groups %}
{{ model(group) -}}
{{ group.count(10, 18) }}  # on the belt at a time
    drop: {onto: conveyor}
{{ as_made(group) -}}
{% endfor %}
