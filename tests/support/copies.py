"""Altered copies of an image. Boxes are rows of class and xywh, in fractions of the image."""

import cv2
import numpy as np


def warped(image, boxes, matrix, size_wh, fill=0):
    matrix, kept = np.array(matrix, float), []
    for class_id, x, y, w, h in boxes:
        corners = np.array([[x, y], [x + w, y], [x, y + h], [x + w, y + h]]) * image.shape[1::-1]
        corners = (corners @ matrix[:, :2].T + matrix[:, 2]) / size_wh
        low, high = corners.min(axis=0).clip(0, 1), corners.max(axis=0).clip(0, 1)
        if (high - low).prod() > np.ptp(corners, axis=0).prod() / 4:
            kept.append([class_id, *low, *(high - low)])
    copy = cv2.warpAffine(image, matrix, size_wh, borderValue=(fill,) * 3)
    return copy, np.reshape(kept, (-1, 5))


def mirrored(image, boxes, rng):
    height, width = image.shape[:2]
    return warped(image, boxes, [[-1, 0, width - 1], [0, 1, 0]], (width, height))


def turned(image, boxes, rng):
    height, width = image.shape[:2]
    return warped(image, boxes, [[0, -1, height - 1], [1, 0, 0]], (height, width))


def rotated(image, boxes, rng):
    height, width = image.shape[:2]
    angle = rng.choice([-1, 1]) * rng.uniform(4, 45)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
    return warped(image, boxes, matrix, (width, height), int(rng.choice([0, 114, 255])))


def cropped(image, boxes, rng):
    shares = rng.uniform(0.6, 0.85) + rng.uniform(-0.05, 0.05, 2)
    x, y = (rng.uniform(0, 1 - shares) * image.shape[1::-1]).astype(int)
    size_wh = tuple((shares * image.shape[1::-1]).astype(int).tolist())
    return warped(image, boxes, [[1, 0, -x], [0, 1, -y]], size_wh)


def resized(image, boxes, rng):
    height, width = image.shape[:2]
    size_wh = [(width // 4, height // 4), (width // 2, height // 2), (416, 416)][rng.integers(3)]
    return cv2.resize(image, size_wh, interpolation=cv2.INTER_AREA), boxes


def grey(image, boxes, rng):
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR), boxes


def recoloured(image, boxes, rng):
    hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV).astype(float)
    hsv[..., 0] = (hsv[..., 0] + rng.integers(10, 170)) % 180
    hsv[..., 1:] *= rng.uniform(0.7, 1.4, 2)
    return cv2.cvtColor(hsv.clip(0, 255).astype(np.uint8), cv2.COLOR_HSV2BGR), boxes


def combined(image, boxes, rng):
    return recoloured(*mirrored(*cropped(image, boxes, rng), rng), rng)


ALTERATIONS = {
    alter.__name__: alter
    for alter in (mirrored, turned, rotated, cropped, resized, grey, recoloured, combined)
}
