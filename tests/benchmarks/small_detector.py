"""A one-class detector that trains on a CPU: a small head on frozen DINOv2 features."""

import copy
import io
from contextlib import redirect_stdout

import numpy as np
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn
from torchvision import ops
from transformers import AutoModel

BACKBONE, LAYERS = "facebook/dinov2-small", (8, 12)
COLUMNS, ROWS, PATCH = 32, 24, 14
EPOCHS, BATCH, WIDTH = 12, 8, 96
_GRID = torch.tensor([COLUMNS, ROWS] * 2)
_CELLS = torch.cartesian_prod(torch.arange(ROWS), torch.arange(COLUMNS)).flip(1) + 0.5


def read_split(folder, split):
    """A YOLO split's image files, and their boxes as corners, counted in cells."""
    images, boxes = sorted((folder / "images" / split).iterdir()), []
    for image in images:
        text = (folder / "labels" / split / f"{image.stem}.txt").read_text()
        rows = torch.tensor(np.array(text.split(), np.float32)).reshape(-1, 5)
        boxes.append(ops.box_convert(rows[:, 1:], "cxcywh", "xyxy") * _GRID)
    return images, boxes


@torch.no_grad()
def features(images):
    backbone, found = AutoModel.from_pretrained(BACKBONE).eval(), []
    for path in images:
        image = Image.open(path).convert("RGB").resize((COLUMNS * PATCH, ROWS * PATCH))
        values = (np.array(image) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        pixels = torch.tensor(values, dtype=torch.float32).permute(2, 0, 1)[None]
        states = backbone(pixels, output_hidden_states=True).hidden_states
        tokens = [nn.functional.layer_norm(states[n][0, 1:], (384,)) for n in LAYERS]
        found.append(torch.cat(tokens, dim=1).reshape(ROWS, COLUMNS, -1).half())
    return torch.stack(found).permute(0, 3, 1, 2)


class Head(nn.Module):
    """For each cell: a score, and the distances to the four sides of a box."""

    def __init__(self):
        super().__init__()
        self.narrow = nn.Sequential(nn.Dropout2d(0.3), nn.Conv2d(384 * len(LAYERS), WIDTH, 1))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.GroupNorm(8, WIDTH), nn.GELU(), nn.Conv2d(WIDTH, WIDTH, 3, 1, gap, gap)
            )
            for gap in (1, 2, 3)
        )
        self.out = nn.Sequential(nn.GroupNorm(8, WIDTH), nn.GELU(), nn.Conv2d(WIDTH, 5, 1))
        self.out[-1].bias.data = torch.tensor([-4.0, 1, 1, 1, 1])

    def forward(self, batch):
        # Much of what tells a render from a photograph is common to all of an image's cells.
        batch = batch.float()
        state = self.narrow(batch - batch.mean(dim=(2, 3), keepdim=True))
        for block in self.blocks:
            state = state + block(state)
        out = self.out(state).flatten(2).transpose(1, 2)
        reach = out[..., 1:].clamp(max=4).exp()
        return out[..., 0], torch.cat([_CELLS - reach[..., :2], _CELLS + reach[..., 2:]], dim=2)

    @torch.no_grad()
    def detect(self, all_features):
        self.eval()
        found = []
        for one in all_features:
            (logits,), (boxes,) = self(one[None])
            scores, best = logits.sigmoid().topk(100)
            kept = ops.nms(boxes[best], scores, 0.5)[:20]
            found.append((boxes[best][kept], scores[kept]))
        return found


def _targets(boxes):
    """Which cells must find a box, and which box: those near a centre find that one."""
    if not len(boxes):
        return torch.zeros(len(_CELLS), dtype=torch.bool), torch.zeros(len(_CELLS), 4)
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    apart = ((_CELLS[:, None] - centres).abs() / (sizes / 4).clamp(min=0.75)).amax(dim=2)
    least, nearest = apart.min(dim=1)
    return least <= 1, boxes[nearest]


def _loss(logits, boxes, wanted, truth):
    overlap = 1 - ops.generalized_box_iou_loss(boxes[wanted], truth[wanted])
    quality = torch.zeros_like(logits).masked_scatter(wanted, overlap.detach().clamp(min=0))
    wrong = nn.functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    focal = wrong * (logits.sigmoid() - quality) ** 2
    return (focal.sum() + (1 - overlap).sum()) / wanted.sum().clamp(min=1)


def train(train_features, train_boxes, val_features, val_boxes, seed=0):
    """The head of the epoch with the best AP50 on the validation frames, and that AP50."""
    torch.manual_seed(seed)
    head, best = Head(), (None, -1)
    wanted, truth = map(torch.stack, zip(*map(_targets, train_boxes), strict=True))
    steps = EPOCHS * -(-len(wanted) // BATCH)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, steps, pct_start=0.1)
    for _ in range(EPOCHS):
        head.train()
        for batch in torch.randperm(len(wanted)).split(BATCH):
            optimiser.zero_grad()
            _loss(*head(train_features[batch]), wanted[batch], truth[batch]).backward()
            optimiser.step()
            schedule.step()
        if (score := average_precision(head.detect(val_features), val_boxes)[0]) >= best[1]:
            best = copy.deepcopy(head), score
    return best


def average_precision(detections, truth):
    """AP50 and AP50:95, by pycocotools."""

    def notes(number, boxes):
        for box in ops.box_convert(boxes * PATCH, "xyxy", "xywh").tolist():
            yield {"image_id": number, "category_id": 1, "bbox": box, "area": box[2] * box[3]}

    labels = [note for number, boxes in enumerate(truth) for note in notes(number, boxes)]
    found = [
        note | {"score": score}
        for number, (boxes, scores) in enumerate(detections)
        for note, score in zip(notes(number, boxes), scores.tolist(), strict=True)
    ]
    with redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "info": {},
            "images": [{"id": number} for number in range(len(truth))],
            "categories": [{"id": 1}],
            "annotations": [note | {"id": n, "iscrowd": 0} for n, note in enumerate(labels, 1)],
        }
        coco.createIndex()
        judge = COCOeval(coco, coco.loadRes(found), "bbox")
        judge.evaluate(), judge.accumulate(), judge.summarize()
    return judge.stats[1], judge.stats[0]
