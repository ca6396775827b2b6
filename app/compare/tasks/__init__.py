"""What the error does to the model's job: its classes, boxes, masks, pictures or text."""

from quantscope.compare.tasks.choosing import TaskChoice, choose_task
from quantscope.compare.tasks.classes import Accuracy, ClassAnswers
from quantscope.compare.tasks.decoder import Decoder, load_decoder
from quantscope.compare.tasks.detection import BoxAnswers, BoxCounts
from quantscope.compare.tasks.masks import MaskAnswers, MaskCounts
from quantscope.compare.tasks.pictures import PictureAnswers, PictureErrors
from quantscope.compare.tasks.sequences import SequenceAnswers, SequenceCounts
from quantscope.compare.tasks.task import Answers, Figures, Task, Unreadable

__all__ = [
    "Accuracy",
    "Answers",
    "BoxAnswers",
    "BoxCounts",
    "ClassAnswers",
    "Decoder",
    "Figures",
    "MaskAnswers",
    "MaskCounts",
    "PictureAnswers",
    "PictureErrors",
    "SequenceAnswers",
    "SequenceCounts",
    "Task",
    "TaskChoice",
    "Unreadable",
    "choose_task",
    "load_decoder",
]
