{% from "parts.yaml" import model, looks with context %}
# Frames for training a detector of {{ summary }}.
# All but the objects changes from frame to frame, so that the detector can rely on nothing
# else. Lengths are metres. Any value can be drawn: {uniform: [a, b]} or {choice: [...]}.
name: {{ name | quoted }}
seed: 1
scene: ground
frames: 1200
modalities: [rgb, identity, amodal]
render: {samples: 4}  # the camera's noise hides what more samples would smooth
{% if photos %}
photos: {{ photos | quoted }}  # prints, posters and textures; none of them may show an object
{% else %}
# photos: backgrounds  # a folder of any photographs. Then change most `pattern`s to `photo`
{% endif %}

camera:
  resolution: [640, 480]
  fov_deg: {uniform: [50, 65]}  # or your own camera's K: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]
  roll_deg: {normal: [0, 15]}
  orbit:  # about one of the objects, each class in turn
    span: {choice: [{uniform: [0.07, 0.16]}, {uniform: [0.1, 0.25]}, {uniform: [0.12, 0.45]}]}  # its share of the image's width
    elevation_deg: {choice: [{uniform: [8, 45]}, {uniform: [10, 88]}]}
    off_center: 0.55
  effects:
    exposure_ev: {normal: [-0.2, 0.6]}
    white_balance_k: {uniform: [4500, 7500]}
    blur_px: {choice: [0, {uniform: [0, 0.7]}, {uniform: [0, 1.3]}]}
    noise: {uniform: [0, 6]}
    vignette: {uniform: [0, 0.4]}
    jpeg_quality: {uniform: [65, 95]}

environment:
  indoor:
    lamps: {uniform: [1, 3]}
    temperature_k: {uniform: [4500, 7500]}
    fill: {uniform: [0.3, 0.85]}
    ceiling: {{ m(12) }}

ground:  # the top of a table
  size: {uniform: [{{ m(9.5) }}, {{ m(12) }}]}
  surface: {choice: [{{ image }}, pattern, plain, planks, planks, concrete]}
  color: {choice: [{normal: [[190, 160, 120], 12]}, {normal: [[110, 80, 55], 10]}, {normal: [[210, 210, 210], 12]}, {uniform: [[30, 30, 30], [160, 160, 160]]}]}
  room:
    size: {uniform: [{{ m(22) }}, {{ m(36) }}]}
    table_height: {{ m(5) }}
    texture_size: {{ m(4 * (tiers[0].size / size) ** 0.5) }}
    prints: {uniform: [0, 16]}  # magazines and papers on the table
    furniture: {uniform: [3, 9]}
    floor: {choice: [planks, tiles, concrete, {{ image }}]}
    walls: {choice: [plain, concrete, {{ image }}]}

actors:
{% for tier in tiers %}
{% set k = tier.size / size %}
{% set middle %}[[-{{ m(2.2 * k) }}, -{{ m(2.2 * k) }}], [{{ m(2.2 * k) }}, {{ m(2.2 * k) }}]]{% endset %}
{% for group in tier.groups %}
{{ model(group) -}}
{{ group.count(*tier.usual_count) }}
    pose: {choice: [upright, upright, stable, stable, any]}  # without `any`, it never leans or is held
    region: {{ middle }}
{{ looks(group) }}
{% endfor %}
  # Unlabelled things that crowd and hide them.
  - {{ "&clutter" if loop.first else "<<: *clutter" }}
{% if loop.first %}
    class: {{ unused("clutter") | quoted }}
    labelled: false
    model: builtin:prop
    surface: {choice: [plain, plain, plain, plain, plain, {{ image }}, pattern]}
    roughness: {uniform: [0.25, 0.8]}
    pose: {choice: [upright, upright, upright, any]}
{% endif %}
    size: {uniform: [[{{ m(0.3 * k) }}, {{ m(0.3 * k) }}, {{ m(0.3 * k) }}], [{{ m(1 * k) }}, {{ m(0.8 * k) }}, {{ m(1.3 * k) }}]]}
    color:
      choice:
        - {uniform: [[0, 0, 0], [255, 255, 255]]}
        - {choice: [{uniform: [[5, 5, 5], [60, 60, 60]]}, {normal: [[215, 215, 205], 14]}]}
        - {choice: [{normal: [[190, 40, 35], 30]}, {normal: [[210, 180, 40], 30]}, {normal: [[45, 70, 150], 30]}]}
{% if tier.colors %}
        # The objects' own, so that colour alone cannot find them.
        - {choice: [{% for color in tier.colors %}{normal: [{{ color }}, 14]}{{ ", " if not loop.last }}{% endfor %}]}
{% endif %}
    count: {uniform: [8, 20]}
    region: {{ middle }}
  - <<: *clutter  # slender ones that stand against them and lie across them
    size: {uniform: [[{{ m(0.15 * k) }}, {{ m(0.15 * k) }}, {{ m(0.6 * k) }}], [{{ m(0.8 * k) }}, {{ m(0.45 * k) }}, {{ m(1.6 * k) }}]]}
    pose: {choice: [upright, any]}
    allow_overlap: true
    count: {uniform: [2, 16]}
    region: {{ middle }}
{% endfor %}
{% for group in clutter %}
{{ model(group, unused("clutter")) -}}
{{ group.count(4, 12) }}
    labelled: false
    pose: {choice: [upright, stable]}
    region: [[-{{ m(3) }}, -{{ m(3) }}], [{{ m(3) }}, {{ m(3) }}]]
{{ looks(group) }}
{% endfor %}
  - <<: *clutter  # and larger ones all round
    size: {uniform: [[{{ m(0.3) }}, {{ m(0.3) }}, {{ m(0.15) }}], [{{ m(1.4) }}, {{ m(1.1) }}, {{ m(1.2) }}]]}
    count: {uniform: [12, 30]}
    region: [[-{{ m(4) }}, -{{ m(4) }}], [{{ m(4) }}, {{ m(4) }}]]
