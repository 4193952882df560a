"""Write docs/reference.md from the docstrings. Run it after changing a public name."""

import functools
import inspect
import re
import textwrap
from pathlib import Path

import jaxelm
from jaxelm import analysis, landscape

TARGET = Path(__file__).with_name("reference.md")
MODULES = ("spaces", "models", "learners", "aog", "plot", "formats")
RESULTS = (
    landscape.Report,
    landscape.Transitions,
    landscape.Kinetics,
    analysis.Route,
    analysis.NormalModes,
    analysis.Sweep,
    analysis.Tracks,
)
HEAD = """# Reference

Every public name, with its signature and its docstring. The [API page](api.md) lists them by topic.
`python docs/make_reference.py` writes this page.
"""


def signature(item):
    """Without annotations, whose text differs between versions of Python and NumPy."""
    bare = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(item).parameters.items()
        if name != "self"
    ]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(bare)))


def described(item):
    """A docstring as Markdown: the entries under Args or Attributes become a list."""
    text = inspect.cleandoc(item.__doc__ or "")
    text = re.sub(r"^(Args|Attributes):$", r"\1:\n", text, flags=re.MULTILINE)
    text = re.sub(r"^ {4}(\w+(?:, \w+)*): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^ {8}", "  ", text, flags=re.MULTILINE)


def members(kind):
    for name, member in vars(kind).items():
        if name.startswith("_"):
            continue
        if isinstance(member, property | functools.cached_property):
            yield f"- `{name}`: {' '.join(described(member).split())}"
        elif inspect.isfunction(member):
            yield f"- `{name}{signature(member)}`: {' '.join(described(member).split())}"


def entry(name, item, called=True):
    yield f"### {name}"
    if not callable(item):
        yield f"A {type(item).__name__} of: " + ", ".join(f"`{key}`" for key in item)
        return
    if called and item not in (jaxelm.Landscape, jaxelm.spaces.Space):
        line = textwrap.fill(name + signature(item), 96, subsequent_indent="    ")
        yield f"```text\n{line}\n```"
    yield described(item)
    if inspect.isclass(item):
        yield "\n".join(members(item))


def page():
    blocks = [HEAD.strip(), "## jaxelm"]
    for name in jaxelm.__all__:
        if name not in MODULES:
            blocks += entry(name, getattr(jaxelm, name))
    for title in MODULES:
        module = getattr(jaxelm, title)
        blocks += [f"## {title}", described(module)]
        for name in module.__all__:
            blocks += entry(f"{title}.{name}", getattr(module, name))
    blocks.append("## Results")
    for kind in RESULTS:
        blocks += entry(kind.__name__, kind, called=False)
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    TARGET.write_text(page(), "utf-8")
