{# The fields that every scene gives a group of the user's models. #}
{% macro model(group, class_name=none) %}
{% if class_name or group.class_name %}
  - class: {{ (class_name or group.class_name) | quoted }}
    model: {{ group.model | quoted }}
{% else %}
  - model: {{ group.model | quoted }}  # a class for each file
{% endif %}
{% if group.units %}
    units: {{ group.units }}
{% endif %}
    up: {{ group.up }}  # the file's axis that points up when the object stands upright
{% endmacro %}

{% macro looks(group) %}
{% if group.has_colors %}
    color: {uniform: [[215, 215, 215], [255, 255, 255]]}  # multiplies the model's own colours
    # surface: {choice: [own, own, pattern]}  # if the real one comes in other colours too
{% else %}
    color: {uniform: [[20, 20, 20], [245, 245, 245]]}  # the file has none: narrow this if you can
    surface: {choice: [own, own, own, concrete]}
{% endif %}
{% if not group.has_finish %}
    roughness: {uniform: [0.3, 0.9]}
    metallic: {{ "0  # 1 for bare metal" if group.has_colors else "{choice: [0, 0, 1]}" }}
{% endif %}
{% endmacro %}

{% macro as_made(group) %}
{% if not group.has_colors %}
    color: [190, 190, 190]  # the file has none: give the real one
{% endif %}
{% if not group.has_finish %}
    roughness: {uniform: [0.3, 0.7]}
    metallic: 0  # 1 for bare metal
{% endif %}
{% if group.class_name %}
    # symmetries: [{axis: z, order: 2}]  # in the file's axes, for BOP. Without `order`: any angle
{% endif %}
{% endmacro %}
