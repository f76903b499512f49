{% from "parts.yaml" import model, as_made with context %}
# Piles in a bin, for detection and 6D pose of {{ summary }}.
# Lengths are metres. Any value can be drawn: {uniform: [a, b]} or {choice: [...]}.
name: {{ name | quoted }}
seed: 1
scene: ground
frames: 40  # piles
views: 10  # cameras and lights for each pile
render: {samples: 4}
{% if photos %}
photos: {{ photos | quoted }}  # textures for the floor; none of them may show the part
{% endif %}

camera:
  resolution: [640, 480]
  fov_deg: {uniform: [45, 55]}  # or your own camera's K: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]
  look_at: [0, 0, {{ m(0.4 * tote[2]) }}]
  orbit:
    distance: {uniform: [{{ m(1.4 * tote[0]) }}, {{ m(1.9 * tote[0]) }}]}
    elevation_deg: {uniform: [55, 90]}
    off_center: 0.1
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
  size: {{ m(6 * tote[0]) }}
  surface: {choice: [{{ image }}, concrete, planks, plain]}
  color: {uniform: [[90, 90, 90], [200, 200, 200]]}

actors:
  - class: {{ unused("bin") }}
    name: bin
    labelled: false
    model: builtin:bin  # or your own container's file, with its `units`
    size: [{{ m(tote[0]) }}, {{ m(tote[1]) }}, {{ m(tote[2]) }}]
    position: [0, 0, 0]
    color: {choice: [[30, 70, 150], [110, 115, 120], [40, 42, 45], [150, 40, 35]]}
    roughness: {uniform: [0.35, 0.7]}

{% for group in tiers[0].groups %}
{{ model(group) -}}
{{ group.count(30, 30) }}  # {uniform: [1, 30]} shows the bin as it empties
    drop: {into: bin}
{{ as_made(group) -}}
{% endfor %}
