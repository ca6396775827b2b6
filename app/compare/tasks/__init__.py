"""What the error does to the model's job: its classes, boxes, masks or pictures."""

from quantscope.compare.tasks.choosing import TaskChoice, choose_task
from quantscope.compare.tasks.classes import Accuracy, ClassAnswers
from quantscope.compare.tasks.decoder import Decoder, load_decoder
from quantscope.compare.tasks.detection import BoxAnswers, BoxCounts
from quantscope.compare.tasks.masks import MaskAnswers, MaskCounts
from quantscope.compare.tasks.pictures import PictureAnswers, PictureErrors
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
    "Task",
    "TaskChoice",
    "Unreadable",
    "choose_task",
    "load_decoder",
]
