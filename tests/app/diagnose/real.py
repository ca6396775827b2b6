"""The real models as subjects, each with a twin that is healthy."""

import numpy as np
import onnx
from onnxruntime.quantization import QuantType

from quantscope.preprocess import Normalise, Recipe, Reorder, Resize
from tests.app.diagnose.planting import Subject
from tests.real_data import DATA


def _stretched(size, *normalise):
    return Recipe("stretched", (Reorder("BGR"), Resize(size=size), *normalise))


# In plain int8 none of the three is healthy, so their twins have 16-bit activations.
MODELS = {
    "mobilenetv3": ("mobilenetv3.onnx", "timm"),
    "fastestdet": ("FastestDet.onnx", _stretched((352, 352), Normalise(255))),
    "yunet": ("yunet_n_dynamic.onnx", _stretched((160, 224), Normalise())),
}


def real_subject(name, seed, images=8, activations=QuantType.QUInt16):
    file, recipe = MODELS[name]
    model = onnx.load(DATA / "models" / file)
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    random = np.random.default_rng(seed)
    shown, calibration = (
        list(random.choice(sorted((DATA / "imagenet" / folder).iterdir()), count, replace=False))
        for folder, count in (("validation", images), ("calibration", 24))
    )
    return Subject(model, shown, calibration, recipe, activations)
