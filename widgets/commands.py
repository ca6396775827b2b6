"""Every command, with its menu and keys. Menus, shortcuts and the help all come from this table."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from quantscope.view import obstacles
from quantscope.view.history import History
from quantscope.widgets import errands

if TYPE_CHECKING:
    from quantscope.view.obstacles import Obstacle
    from quantscope.view.scales import Scales
    from quantscope.widgets.window import Window


class Command(NamedTuple):
    """A slash in `menu` leads to a submenu. `always` commands need no open comparison.

    `obstacle` says why the command cannot work now. If it is `quiet`, that takes no banner.
    """

    menu: str
    title: str
    keys: tuple[str, ...]
    run: "Callable[[Window], object]"
    always: bool = False
    divided: bool = False
    obstacle: "Obstacle | None" = None
    quiet: bool = False


def _range(title: str, key: str, run: "Callable[[Scales], None]", divided: bool = False) -> Command:
    return Command(
        "Edit",
        title,
        (key,),
        lambda w: run(w.views.scales),
        divided=divided,
        obstacle=obstacles.editing,
    )


def _export(
    title: str, run: "Callable[[Window], None]", obstacle: "Obstacle | None" = None
) -> Command:
    return Command("File/Export", title, (), run, obstacle=obstacle)


EXPORT, QUANTIZE = "Export the edited model…", "Quantize the reference to int8…"
EDIT_RECIPE = "Edit the recipe…"

# These act while held, or come from the mouse, so they are in no menu.
GESTURES = {
    "Hold Shift / Ctrl": "Flash the reference / the candidate",
    "Wheel, drag": "Zoom, pan",
    "Click": "Keep the read-out on an element",
    "Double click": "Fit; among all channels, open one",
}

COMMANDS = (
    Command("File", "Open models…", ("Ctrl+O",), lambda w: w.files.choose_models(), always=True),
    Command(
        "File",
        "Open a folder of images…",
        ("Ctrl+I",),
        lambda w: w.files.choose_folder(),
        always=True,
    ),
    Command(
        "File", "Open a project…", ("Ctrl+Shift+O",), lambda w: w.files.open_project(), always=True
    ),
    Command("File/Demos", "Detector", (), lambda w: w.files.open_example("detector"), always=True),
    Command(
        "File/Demos",
        "MobileNetV3 (downloads 10 MB)",
        (),
        lambda w: w.files.open_example("mobilenetv3"),
        always=True,
    ),
    Command("File", "Reload", ("Ctrl+R", "F5"), lambda w: w.workspace.reload(), always=True),
    Command(
        "File", "Save the project", ("Ctrl+S",), lambda w: w.files.save_project(), divided=True
    ),
    Command(
        "File", "Save the project as…", ("Ctrl+Shift+S",), lambda w: w.files.save_project(ask=True)
    ),
    Command("File", EXPORT, ("Ctrl+E",), errands.export_model, obstacle=obstacles.exporting),
    _export("A report…", partial(errands.write_report, photographs=True), obstacles.reporting),
    _export(
        "A report without photographs…",
        partial(errands.write_report, photographs=False),
        obstacles.reporting,
    ),
    _export("The pictures as PNG…", errands.export_picture),
    _export("The table as CSV…", errands.export_table),
    _export("The reference tensor…", partial(errands.export_tensor, side="reference")),
    _export("The candidate tensor…", partial(errands.export_tensor, side="candidate")),
    _export(
        "The candidate's integers…",
        partial(errands.export_tensor, side="candidate", stored=True),
        obstacles.exporting_integers,
    ),
    Command("File", "Quit", ("Ctrl+Q",), lambda w: w.close(), always=True, divided=True),
    Command(
        "Edit",
        "Undo",
        ("Ctrl+Z",),
        lambda w: w.focus.bench.edit(History.undo),
        obstacle=obstacles.undoing,
        quiet=True,
    ),
    Command(
        "Edit",
        "Redo",
        ("Ctrl+Shift+Z", "Ctrl+Y"),
        lambda w: w.focus.bench.edit(History.redo),
        obstacle=obstacles.redoing,
        quiet=True,
    ),
    _range("Range by min-max", "1", lambda scales: scales.suggest("min-max"), divided=True),
    _range("Range by percentile", "2", lambda scales: scales.suggest("percentile")),
    _range("Range of least error", "3", lambda scales: scales.suggest("least-error")),
    _range("Leave in float", "0", lambda scales: scales.choose_type("float32")),
    Command("Edit", "Copy the pictures", ("Ctrl+C",), lambda w: w.copy_picture(), divided=True),
    Command("Edit", "Copy the table", ("Ctrl+Shift+C",), lambda w: w.copy_table()),
    Command("Edit", "Filter the table", ("Ctrl+F",), lambda w: w.start_filter(), divided=True),
    Command("Edit", "Clear the filter or message", ("Escape",), lambda w: w.escape(), always=True),
    Command("Go", "Previous tensor", ("Up",), lambda w: w.views.listing.step(-1)),
    Command("Go", "Next tensor", ("Down",), lambda w: w.views.listing.step(1)),
    Command("Go", "Upstream", ("Alt+Up",), lambda w: w.focus.walk(downstream=False)),
    Command("Go", "Downstream", ("Alt+Down",), lambda w: w.focus.walk(downstream=True)),
    Command("Go", "Previous channel", ("Left",), lambda w: w.focus.step_channel(-1), divided=True),
    Command("Go", "Next channel", ("Right",), lambda w: w.focus.step_channel(1)),
    Command("Go", "Previous image", ("PgUp",), lambda w: w.views.gallery.step(-1), divided=True),
    Command("Go", "Next image", ("PgDown",), lambda w: w.views.gallery.step(1)),
    Command(
        "Go", "Where the error enters", ("B",), lambda w: w.focus.go_to_first_bad(), divided=True
    ),
    Command("Go", "Worst element", ("W",), lambda w: w.focus.go_to_worst_element()),
    Command("View", "Fit", ("F",), lambda w: w.pictures.fit()),
    Command("View", "Actual size", ("Ctrl+0",), lambda w: w.pictures.zoom_to(1)),
    Command("View", "Zoom in", ("+", "="), lambda w: w.pictures.zoom_by(2)),
    Command("View", "Zoom out", ("-",), lambda w: w.pictures.zoom_by(0.5)),
    Command(
        "View",
        "Previous error metric",
        ("Ctrl+Left",),
        lambda w: w.focus.step_metric(-1),
        divided=True,
    ),
    Command("View", "Next error metric", ("Ctrl+Right",), lambda w: w.focus.step_metric(1)),
    Command("View", "All channels", ("A",), lambda w: w.focus.toggle_mode("All channels")),
    Command("View", "Wipe", ("S",), lambda w: w.focus.toggle_mode("Wipe")),
    Command(
        "View",
        "Error on the photograph",
        ("P",),
        lambda w: w.focus.set(on_photo=not w.focus.on_photo),
        obstacle=obstacles.overlaying,
        quiet=True,
    ),
    Command("View", "Enlarge the output", ("O",), lambda w: w.bench_view.output.open_large()),
    Command(
        "View",
        "Figures for one image or all",
        ("T",),
        lambda w: w.views.listing.set(all_images=not w.views.listing.all_images),
    ),
    Command("View/Theme", "As the system", (), lambda w: w.set_theme("system"), always=True),
    Command("View/Theme", "Light", (), lambda w: w.set_theme("light"), always=True),
    Command("View/Theme", "Dark", (), lambda w: w.set_theme("dark"), always=True),
    Command("Tools", "Diagnose", ("D",), lambda w: w.views.causes.start()),
    Command(
        "Tools",
        "Fix: make an accurate int8 model…",
        (),
        partial(errands.quantize, fixed=True),
        obstacle=obstacles.quantizing,
    ),
    Command(
        "Tools",
        EDIT_RECIPE,
        ("R",),
        lambda w: w.edit_recipe(),
        obstacle=obstacles.editing_the_recipe,
    ),
    Command("Tools", QUANTIZE, (), errands.quantize, obstacle=obstacles.quantizing),
    Command("Tools", "Measure all images again", (), lambda w: w.focus.bench.measure()),
    Command("Tools", "Profile…", (), lambda w: w.profile(), obstacle=obstacles.profiling),
    Command("Help", "Keys", ("?", "F1"), lambda w: w.help.toggle(), always=True),
)
