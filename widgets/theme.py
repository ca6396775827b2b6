"""The light and the dark look."""

from dataclasses import dataclass

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QGuiApplication, QPalette


@dataclass(frozen=True)
class Theme:
    """Reference, candidate and alarm follow Okabe and Ito, so the colour-blind tell them apart."""

    window: str
    panel: str
    well: str
    line: str
    text: str
    faint: str
    accent: str
    selection: str
    reference: str
    candidate: str
    alarm: str


LIGHT = Theme(
    window="#eceef1",
    panel="#ffffff",
    well="#f3f4f6",
    line="#d0d4db",
    text="#1c2027",
    faint="#626a77",
    accent="#1769c4",
    selection="#d8e8fb",
    reference="#0072b2",
    candidate="#c98400",
    alarm="#c84b00",
)
DARK = Theme(
    window="#16181c",
    panel="#22252b",
    well="#1a1c21",
    line="#393e47",
    text="#e4e7ec",
    faint="#98a0ad",
    accent="#62a9f5",
    selection="#2a4262",
    reference="#56b4e9",
    candidate="#e69f00",
    alarm="#ff8547",
)


def theme_named(name: str) -> Theme:
    """Any name but "light" and "dark" follows the system."""
    hints = QGuiApplication.styleHints()
    system_is_dark = hints is not None and hints.colorScheme() == Qt.ColorScheme.Dark
    return {"light": LIGHT, "dark": DARK}.get(name, DARK if system_is_dark else LIGHT)


def faded(colour: str, opacity: float) -> QColor:
    result = QColor(colour)
    result.setAlphaF(opacity)
    return result


def palette(theme: Theme) -> QPalette:
    role = QPalette.ColorRole
    colours = {
        theme.window: [role.Window],
        theme.panel: [role.Base, role.Button, role.ToolTipBase],
        theme.well: [role.AlternateBase],
        theme.line: [role.Mid],
        theme.text: [
            role.WindowText,
            role.Text,
            role.ButtonText,
            role.ToolTipText,
            role.HighlightedText,
        ],
        theme.faint: [role.PlaceholderText],
        theme.accent: [role.Link, role.Accent],
        theme.selection: [role.Highlight],
    }
    result = QPalette(QColor(theme.panel), QColor(theme.window))
    for colour, roles in colours.items():
        for each in roles:
            result.setColor(each, QColor(colour))
    for each in colours[theme.text]:
        result.setColor(QPalette.ColorGroup.Disabled, each, faded(theme.faint, 0.6))
    return result


def style_sheet(theme: Theme) -> str:
    t = theme
    return f"""
        [role="panel"] {{ background: {t.panel}; border-radius: 6px; }}
        [role="faint"] {{ color: {t.faint}; }}
        [role="heading"] {{ font-weight: 600; }}
        [role="title"] {{ font-size: 22px; font-weight: 600; }}
        [role="notice"] {{
            background: {t.panel}; border: 1px solid {t.alarm}; border-radius: 6px;
        }}
        [role="offer"] {{
            background: {t.selection}; border: 1px solid {t.accent}; border-radius: 6px;
        }}
        [role="target"] {{
            background: {t.panel}; border: 2px dashed {t.line}; border-radius: 12px;
        }}
        QPushButton, QToolButton {{
            background: {t.panel}; border: 1px solid {t.line}; border-radius: 4px; padding: 3px 8px;
        }}
        QPushButton:hover, QToolButton:hover {{ border-color: {t.accent}; }}
        QPushButton:checked, QToolButton:checked, QPushButton:pressed, QToolButton:pressed {{
            background: {t.selection}; border-color: {t.accent};
        }}
        QPushButton[role="main"] {{
            background: {t.accent}; border-color: {t.accent}; color: {t.panel}; padding: 6px 16px;
        }}
        QPushButton[role="stage"] {{ padding: 3px 6px; text-align: left; }}
        QPushButton[role="accent"] {{
            background: {t.accent}; border-color: {t.accent}; color: {t.panel};
        }}
        QPushButton[role="large"] {{ padding: 6px 16px; }}
        QPushButton:disabled {{ background: {t.panel}; border-color: {t.line}; color: {t.faint}; }}
        QLineEdit:disabled {{ background: {t.well}; border: 1px solid {t.line}; }}
        QAbstractScrollArea::corner {{ background: transparent; border: none; }}
        QPushButton::menu-indicator {{ width: 0; }}
        QTabWidget::pane, QAbstractItemView, QScrollArea {{ border: none; }}
        QTabBar::tab {{
            color: {t.faint}; padding: 4px 9px; border: none; border-bottom: 2px solid transparent;
        }}
        QTabBar::tab:selected {{ color: {t.text}; border-bottom-color: {t.accent}; }}
        QHeaderView::section {{
            background: {t.panel}; color: {t.faint}; padding: 2px 6px;
            border: none; border-bottom: 1px solid {t.line};
        }}
        QCheckBox::indicator:unchecked {{
            width: 12px; height: 12px; border: 1px solid {t.faint}; border-radius: 2px;
        }}
        QSplitter::handle {{ background: transparent; }}
        QStatusBar::item {{ border: none; }}
        QProgressBar {{ background: {t.line}; border: none; border-radius: 3px; max-height: 6px; }}
        QProgressBar::chunk {{ background: {t.accent}; border-radius: 3px; }}
        QScrollBar {{ background: transparent; width: 10px; height: 10px; }}
        QScrollBar::handle {{
            background: {t.line}; border-radius: 3px; margin: 2px; min-height: 24px; min-width: 6px;
        }}
        QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
        QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
    """
