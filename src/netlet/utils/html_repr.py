"""Render a model summary as HTML for notebooks."""

from collections.abc import Iterable, Mapping, Sequence

_TEMPLATE = """<div><p><strong>{{ title }}</strong></p>
<table>{% for name, value in properties.items() %}
<tr><th style="text-align: left">{{ name }}</th><td style="text-align: left">{{ value }}</td></tr>
{%- endfor %}</table>
{% if header %}<table><thead><tr>{% for name in header %}<th>{{ name }}</th>{% endfor %}</tr></thead>
<tbody>{% for row in rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>{% endfor %}</tbody>
</table>{% endif %}</div>"""
_MATHJAX_IGNORE = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'  # or a `$` would start a formula


def render_summary(
    title: str,
    properties: Mapping[str, object],
    header: Sequence[str] = (),
    rows: Iterable[Sequence[str]] = (),
) -> str:
    """Return HTML that shows `properties` as key-value pairs above a table. All text is escaped."""
    from jinja2 import Template

    template = Template(_TEMPLATE, autoescape=True)
    html = template.render(title=title, properties=properties, header=header, rows=rows)
    return _MATHJAX_IGNORE.format(html)
