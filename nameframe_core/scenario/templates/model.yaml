# Frames for training a detector of one object. It measures {{ extent }} m.
# Everything but the object changes from frame to frame, so that the detector can rely on nothing
# else. Lengths are metres. Any value can be drawn: {uniform: [a, b]} or {choice: [...]}.
name: {{ name | quoted }}
seed: 1
scene: ground
frames: 1000
modalities: [rgb, identity, amodal]
render: {samples: 4}  # the camera's noise hides what more samples would smooth
{% if photos %}
photos: {{ photos | quoted }}  # backdrops and textures; none of them may show the object
{% else %}
# photos: backgrounds  # a folder of any photographs. Then change most `pattern`s to `photo`
{% endif %}

camera:
  resolution: [640, 480]
  fov_deg: {uniform: [50, 65]}  # or your own camera's K: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]
  look_at: [0, 0, {{ m(0.3) }}]
  roll_deg: {normal: [0, 15]}
  orbit:
    distance: {uniform: [{{ m(2) }}, {{ m(7) }}]}  # the object spans from half the image to an eighth
    elevation_deg: {uniform: [5, 80]}
    off_center: 0.6
  effects:
    exposure_ev: {normal: [0, 0.6]}
    white_balance_k: {uniform: [4200, 7000]}
    blur_px: {uniform: [0, 1.4]}
    noise: {uniform: [0, 6]}
    vignette: {uniform: [0, 0.4]}
    jpeg_quality: {uniform: [60, 95]}

environment:
  backdrop: {{ image }}
  indoor:
    lamps: {uniform: [1, 3]}
    temperature_k: {uniform: [4000, 7500]}
    fill: {uniform: [0.3, 0.85]}
    ceiling: {{ m(10) }}

ground:  # a table, with the backdrop beyond it
  size: {uniform: [{{ m(3) }}, {{ m(9) }}]}
  surface: {choice: [{{ "photo, photo, photo" if photos else "pattern" }}, pattern, plain, planks]}
  color: {uniform: [[70, 70, 70], [240, 240, 240]]}

actors:
  - class: {{ name | quoted }}
    model: {{ model | quoted }}
{% if units %}
    units: {{ units }}
{% endif %}
    up: {{ up }}  # the file's axis that points up when the object stands upright
    pose: {choice: [upright, upright, stable]}  # add `any` if it is held, or lies in a heap
    count: {uniform: [1, 3]}
    absent: 0.05  # the share of frames without it
    region: [[-{{ m(1.2) }}, -{{ m(1.2) }}], [{{ m(1.2) }}, {{ m(1.2) }}]]
{% if has_colors %}
    color: {uniform: [[215, 215, 215], [255, 255, 255]]}  # multiplies the model's own colours
{% else %}
    color: {uniform: [[20, 20, 20], [245, 245, 245]]}  # the file has none: narrow this if you can
{% endif %}
{% if not has_finish %}
    roughness: {uniform: [0.3, 0.9]}
    metallic: {{ "0  # 1 for bare metal" if has_colors else "{choice: [0, 0, 1]}" }}
{% endif %}

  # Unlabelled objects: some that crowd and hide it, and larger ones all round, on the table or not.
  - &clutter
    class: clutter
    labelled: false
    model: builtin:clutter
    size: {uniform: [[{{ m(0.15) }}, {{ m(0.15) }}, {{ m(0.3) }}], [{{ m(0.65) }}, {{ m(0.65) }}, {{ m(1.1) }}]]}
    surface: {choice: [plain, plain, plain, {{ image }}, pattern]}
    color:
      choice:
        - {uniform: [[0, 0, 0], [255, 255, 255]]}
        - {uniform: [[0, 0, 0], [255, 255, 255]]}
        - {uniform: [[5, 5, 5], [60, 60, 60]]}
{% if has_colors %}
        - {normal: [{{ own_color }}, 12]}  # the object's own, so that colour alone cannot find it
{% endif %}
    roughness: {uniform: [0.3, 0.9]}
    pose: {choice: [upright, upright, upright, any]}
    count: {uniform: [8, 20]}
    region: [[-{{ m(1.6) }}, -{{ m(1.6) }}], [{{ m(1.6) }}, {{ m(1.6) }}]]
  - <<: *clutter
    size: {uniform: [[{{ m(0.3) }}, {{ m(0.3) }}, {{ m(0.2) }}], [{{ m(1.4) }}, {{ m(1) }}, {{ m(0.8) }}]]}
    pose: {choice: [upright, any]}
    count: {uniform: [4, 14]}
    region: [[-{{ m(3.5) }}, -{{ m(3.5) }}], [{{ m(3.5) }}, {{ m(3.5) }}]]
