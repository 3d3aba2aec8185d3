"""The report as a web page that needs no other file.

The markup is all in the template `page.html`. Jinja escapes every value that is put into it, so
a user's text cannot become markup.
"""

import base64
import io

import jinja2

import ennui
from ennui.papers.account_effects import NOTHING_TELLS_APART, cell_rows, effect_rows, telling_apart
from ennui.papers.claims import RESAMPLES
from ennui.papers.report import CAUTION, IMAGE_KINDS, Report, ReportFigure, number_text
from ennui.plots.style import PANEL_INCHES, add_letter, compose, title_of, write


def page_html(report: Report) -> str:
    """Fill the template with a report."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ennui", "papers"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number_text
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template("page.html").render(
        report=report,
        version=ennui.__version__,
        caution=CAUTION,
        resamples=RESAMPLES,
        image_kinds=IMAGE_KINDS,
        usual_inches=PANEL_INCHES,
        panel_images=_panel_images,
        nothing_tells_apart=NOTHING_TELLS_APART,
        cell_rows=cell_rows,
        effect_rows=effect_rows,
        telling_apart=telling_apart,
    )


def _panel_images(figure: ReportFigure) -> list[tuple[str, str]]:
    """Draw each panel as an SVG of its own, so that panels wrap on a narrow screen.

    Gives the description and the data URL of each.
    """
    images = []
    for index, panel in enumerate(figure.panels):
        drawn = compose([panel], inches=figure.inches)
        axes = drawn.axes[0]
        if len(figure.panels) > 1:
            add_letter(axes, index)
        svg = io.BytesIO()
        write(drawn, svg, "svg")
        encoded = base64.b64encode(svg.getvalue()).decode()
        description = f"{title_of(axes)}: {axes.get_ylabel()} against {axes.get_xlabel()}"
        images.append((description, f"data:image/svg+xml;base64,{encoded}"))
    return images
