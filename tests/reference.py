"""Writes the API reference in docs/ from the source. Run it as `python -m tests.reference`.

The pages are plain Markdown, so that they can be read in a checkout and on a git host. Griffe reads the
source without importing it, so they are the same on every version of Python and with any extras installed.
"""

import contextlib
import re
import textwrap

import griffe
from griffe_sphinx import SphinxCommentsExtension

from tests.outside import ROOT

# Each page's title, and its modules.
PAGES = {
    "reference.md": ("API reference", "actors actors.aio"),
    "reference-data.md": (
        "API reference: messages, records and events",
        "actors.messages actors.records actors.events",
    ),
    "reference-integrations.md": (
        "API reference: integrations, testing and interfaces",
        """
        actors.models actors.remote actors.mcp actors.journals actors.gates actors.gates.langchain
        actors.gates.pydantic_ai actors.gates.openai_agents actors.http actors.notify actors.otel actors.testing
        actors.abc
        """,
    ),
}
# The names of `actors` itself, in the order in which a reader needs them. Other modules go by their `__all__`.
TOP_LEVEL = """
    open_runtime Runtime Run RunState RunSummary Cursor Page Grant Spent Counts Histogram Limits
    Agent Budget Policy Summarize tool Tool ToolContext ask_user background_calls
    Allow Deny Halt Replace NeedsApproval NeedsInput NeedsResult NeedsTime ToolError OutcomeUnknown
    Approver Approvers Status CallStatus ResumeMode
    ActorsError AlreadyDecided InvalidArguments JournalError LimitExceeded NotFound SessionBusy
    NotAllowed StaleRevision StillWaiting
"""
# Members that only the runtime uses. Most implement an interface of `actors.abc`, and are described there.
HIDDEN = {
    "actors": "fixed_tools output_shape policies shape takes_context is_unbound tree_steps",
    "actors.models": "name candidates price check aclose respond preload",
    "actors.remote": "name start find follow submit cancel usage aclose price preload",
    "actors.journals": "connect",
    "actors.otel": "trace working committed",
    "actors.testing": "name respond price start find follow submit cancel usage",
}
# The runtime makes these objects, so a user has no need of their constructors.
HANDED_OUT = {
    "Runtime",
    "Run",
    "RunState",
    "Cursor",
    "Page",
    "Tool",
    "ToolContext",
    "ToolState",
    "SweepResult",
}

# No module exports these classes, but users are handed them, or pass their fields as keywords.
UNEXPORTED = {
    *("Allowance", "FunctionTrial", "Parent", "RemoteTurn", "Resume", "ScriptedContext", "ToolState"),
    *("GuardOptions", "_CommonOptions", "_Options"),
}
WIDTH = 100


def anchor(title):
    return re.sub(r"[^\w-]", "", title.replace(" ", "-")).lower()


def code(text):
    return f"```python\n{text}\n```"


def sections(item):
    return item.docstring.parse("google", warnings=False) if item.docstring else []


def bullet(subject, description):
    return f"- `{subject}`" + (f": {textwrap.indent(description, '  ').lstrip()}" if description else "")


def prose(item):
    """A docstring as Markdown, without its attributes, which `class_section` lists beside their types."""
    parts = []
    for section in sections(item):
        match section.kind.value:
            case "text":
                # Markdown needs a blank line between a line of text and a list.
                parts.append(re.sub(r"(?m)^([^-\s].*)\n(?=- )", r"\1\n\n", section.value))
            case "parameters":
                parts.append("\n".join(bullet(one.name, one.description) for one in section.value))
            case kind:
                assert kind == "attributes", f"The reference cannot show the {kind} section of {item.path}."
    return "\n\n".join(parts)


def shown_default(value):
    """A private constant would mean nothing to a reader, so a default that names one is left out."""
    return "..." if re.search(r"\b_\w", str(value)) else str(value)


def parameters(function):
    written, starred = [], False
    for one in function.parameters:
        if one.name in ("self", "cls") or one.name.startswith("_"):
            continue
        stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}.get(
            one.kind, ""
        )
        if one.kind is griffe.ParameterKind.keyword_only and not starred:
            written.append("*")
        starred = starred or bool(stars) or one.kind is griffe.ParameterKind.keyword_only
        annotation = f": {one.annotation}" if one.annotation else ""
        default = f" = {shown_default(one.default)}" if one.default and not stars else ""
        written.append(f"{stars}{one.name}{annotation}{default}")
    return written


def signature(opening, function, closing=""):
    listed = parameters(function)
    line = f"{opening}({', '.join(listed)}){closing}"
    if len(line) <= WIDTH:
        return line
    return f"{opening}(\n" + "".join(f"    {one},\n" for one in listed) + f"){closing}"


def function_section(name, function):
    is_context = any("asynccontextmanager" in str(one.value) for one in function.decorators)
    keyword = "async def" if "async" in function.labels else "def"
    forms = [
        signature(f"{keyword} {name}", form, f" -> {form.returns}" if form.returns else "")
        for form in function.overloads or [function]
    ]
    return [code("@asynccontextmanager\n" * is_context + "\n".join(forms)), prose(function)]


def default_of(attribute):
    """A field's default as the source has it, looking inside `attrs.field(...)`. None if it has none."""
    value = attribute.value
    if not (isinstance(value, griffe.ExprCall) and value.canonical_name == "field"):
        return value
    options = {one.name: one.value for one in value.arguments if isinstance(one, griffe.ExprKeyword)}
    return f"{options['factory']}()" if "factory" in options else options.get("default")


def attribute_item(attribute, description):
    default = default_of(attribute) if "class-attribute" in attribute.labels else None
    declaration = attribute.name
    declaration += f": {attribute.annotation}" if attribute.annotation else ""
    declaration += f" = {shown_default(default)}" if default else ""
    return bullet(declaration, description or prose(attribute))


def is_public(name):
    return not name.startswith("_") or name in ("__call__", "__aenter__", "__anext__")


def class_section(cls, hidden, exported):
    # What a class has from a public base is described there, and what it has from a private one is shown here.
    bases = [base.name for base in cls.mro() if base.path in exported]
    inherited = {name for base in cls.mro() if base.path in exported for name in base.all_members}
    members = dict(cls.members)
    for base in cls.mro():
        members |= {name: one for name, one in base.members.items() if name not in inherited | members.keys()}
    shown = [one for name, one in members.items() if is_public(name) and name not in hidden]

    parts = [f"A subclass of `{bases[0]}`."] if bases else []
    arguments = []
    if "__init__" in members and cls.name not in HANDED_OUT:
        parts.append(code(signature(cls.name, members["__init__"])))
        arguments = [one.name for one in members["__init__"].parameters]
    parts.append(prose(cls))
    described = {
        one.name: one.description
        for section in sections(cls)
        if section.kind.value == "attributes"
        for one in section.value
    }
    attributes = [
        attribute_item(one, described.get(one.name))
        for one in shown
        # An attribute that only keeps an argument of the constructor is not listed a second time.
        if one.is_attribute and (one.name in described or one.docstring or one.name not in arguments)
    ]
    parts.append("\n".join(attributes))
    for method in shown:
        if method.is_function and (method.docstring or not method.name.startswith("_")):
            parts += [f"#### `{cls.name}.{method.name}`", *function_section(method.name, method)]
    return parts


def target(item):
    return item.final_target if item.is_alias else item


def exports(module):
    names = TOP_LEVEL.split() if module.path == "actors" else map(str, module.exports)
    return {name: target(module[name]) for name in names}


def heading(module, name, item):
    """Its kind is part of it, since `tool` and `Tool` would otherwise have one anchor."""
    kind = "class " if item.is_class else "function " if item.is_function else ""
    return f"{kind}`{module.path}.{name}`"


def module_section(module, exported):
    items = exports(module)
    index = ", ".join(f"[`{name}`](#{anchor(heading(module, name, item))})" for name, item in items.items())
    parts = [
        f"## `{module.path}`",
        prose(module),
        textwrap.fill(index, 120, break_long_words=False, break_on_hyphens=False),
    ]
    for name, item in items.items():
        parts.append(f"### {heading(module, name, item)}")
        if item.is_class:
            parts += class_section(item, HIDDEN.get(module.path, "").split(), exported)
        elif item.is_function:
            parts += function_section(name, item)
        else:
            is_type = isinstance(item.value, griffe.ExprSubscript | griffe.ExprBinOp)
            parts += [code(f"{name} = {item.value}") if is_type else "", prose(item)]
    return parts


def annotations(item):
    """Those that the reference shows for an item, and the value of an alias."""
    if item.is_function:
        for form in item.overloads or [item]:
            yield form.returns
            yield from (one.annotation for one in form.parameters if not one.name.startswith("_"))
    elif item.is_class:
        for cls in (item, *item.mro()):
            for name, member in cls.members.items():
                if is_public(name) or (name == "__init__" and item.name not in HANDED_OUT):
                    yield from annotations(member)
    elif item.is_attribute:
        yield item.value if is_alias(item) else item.annotation


def is_alias(item):
    return item.is_attribute and str(item.annotation) == "TypeAlias"


def own_types(annotation, known):
    """The package's aliases that an annotation names, and its classes from `UNEXPORTED`."""
    for name in annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ():
        # A name that is another library's, or an attribute such as `P.args`, is not known.
        with contextlib.suppress(KeyError, griffe.AliasResolutionError):
            item = target(known[name.canonical_path]) if isinstance(name, griffe.ExprName) else None
            if item is not None and (item.name in UNEXPORTED or is_alias(item)):
                yield item


def unexported_types(items, exported, known):
    """The types that the items' annotations lead to, and that no module exports."""
    found, unread = {}, list(items)
    while unread:
        for annotation in annotations(unread.pop()):
            for item in own_types(annotation, known):
                if item.path not in exported and item.path not in found:
                    found[item.path] = item
                    unread.append(item)
    return sorted(found.values(), key=lambda item: (item.name.lstrip("_"), item.path))


def types_section(types, exported):
    aliases = {one.name: f"{one.name} = {one.value}" for one in types if is_alias(one)}
    parts = [
        "## Other names in these signatures",
        "They are here so that the signatures can be read. None is exported, though one may have a namesake that is.",
        code("\n".join(aliases.values())),
    ]
    for cls in (one for one in types if one.is_class):
        parts += [f"### `{cls.name}` (not exported)", *class_section(cls, ["updates"], exported)]
    return parts


def contents(here):
    rows = [
        f"| [{title}]({page}) | "
        + ", ".join(f"[`{one}`]({page * (page != here)}#{anchor(one)})" for one in modules.split())
        + " |"
        for page, (title, modules) in PAGES.items()
    ]
    return "\n".join(["| Page | Modules |", "|---|---|", *rows])


def pages():
    """The text of each page, by its path."""
    extensions = griffe.load_extensions(SphinxCommentsExtension)  # It reads `#:` comments as docstrings.
    loader = griffe.GriffeLoader(search_paths=[ROOT], extensions=extensions, allow_inspection=False)
    loader.load("actors")
    modules = {
        page: [loader.modules_collection[name] for name in names.split()]
        for page, (_, names) in PAGES.items()
    }
    exported = {
        item.path for each in modules.values() for module in each for item in exports(module).values()
    }
    written = {}
    for page, (title, _) in PAGES.items():
        items = [item for module in modules[page] for item in exports(module).values()]
        parts = [
            f"# {title}",
            "<!-- Made from the source by `python -m tests.reference`. To change it, edit the docstrings. -->",
            "These names are the public interface. A program written against them keeps working in later releases.",
            contents(page),
            *(part for module in modules[page] for part in module_section(module, exported)),
            *types_section(unexported_types(items, exported, loader.modules_collection), exported),
        ]
        written[ROOT / "docs" / page] = "\n\n".join(filter(None, parts)) + "\n"
    return written


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
