"""What Transformers' image processor classes assume where a config says nothing.

Classes go by their name in lower case, without "ImageProcessor" or "FeatureExtractor".
"""

from typing import Any

_HALVES = {"image_mean": 0.5, "image_std": 0.5}
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_CLIP = {
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
    "do_convert_rgb": True,
}
_BILINEAR = {"resample": 2}
_BICUBIC = {"resample": 3}
_SHORT_SIDE = {"default_to_square": False}
_CROPPED = {"do_center_crop": True, "crop_size": 224}


def _merged(*parts: dict[str, Any], **settings: Any) -> dict[str, Any]:
    return {key: value for part in (*parts, settings) for key, value in part.items()}


CLASS_DEFAULTS = {
    "vit": _merged(_HALVES, _BILINEAR, size=224),
    "deit": _merged(_HALVES, _BICUBIC, _CROPPED, size=256),
    "beit": _merged(_HALVES, _BICUBIC, size=224, crop_size=224),
    "clip": _merged(_CLIP, _BICUBIC, _SHORT_SIDE, _CROPPED, size=224),
    "siglip": _merged(_HALVES, _BICUBIC, _SHORT_SIDE, size=[224, 224], do_convert_rgb=True),
    "blip": _merged(_CLIP, _BICUBIC, size=384),
    "owlvit": _merged(_CLIP, _BICUBIC, size=768, crop_size=768),
    "convnext": _merged(_HALVES, _BICUBIC, _SHORT_SIDE, size=384, crop_pct=0.875),
    "levit": _merged(_IMAGENET, _BICUBIC, _SHORT_SIDE, _CROPPED, size=224),
    "poolformer": _merged(_IMAGENET, _BICUBIC, _SHORT_SIDE, _CROPPED, size=224, crop_pct=0.9),
    "mobilenetv2": _merged(_HALVES, _BILINEAR, _SHORT_SIDE, _CROPPED, size=256),
    "mobilevit": _merged(
        _BICUBIC,
        _SHORT_SIDE,
        _CROPPED,
        size=224,
        crop_size=256,
        do_normalize=False,
        do_flip_channel_order=True,
    ),
    "segformer": _merged(_IMAGENET, _BILINEAR, size=512),
    "detr": _merged(_IMAGENET, _BILINEAR, _SHORT_SIDE, size=800, max_size=1333, do_pad=True),
    "rtdetr": _merged(_IMAGENET, _BILINEAR, _SHORT_SIDE, size=[640, 640], do_normalize=False),
}

# Classes that behave as another does, and model types that use another model's class.
CLASS_OF_MODEL = {
    "bit": "clip",
    "chineseclip": "clip",
    "dinov2": "clip",
    "conditionaldetr": "detr",
    "deformabledetr": "detr",
    "tabletransformer": "detr",
    "mobilenetv1": "mobilenetv2",
    "mobilevitv2": "mobilevit",
    "resnet": "convnext",
    "regnet": "convnext",
    "convnextv2": "convnext",
    "cvt": "convnext",
    "swin": "vit",
    "swinv2": "vit",
    "vitmae": "vit",
}

# Their configs look ordinary, but Perceiver crops before it resizes, YOLOS rounds sizes to its
# patches, and the others make videos.
CLASSES_WITH_OWN_RULES = ("perceiver", "yolos", "videomae", "vivit")
