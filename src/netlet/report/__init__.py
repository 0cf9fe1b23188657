"""Write a self-contained HTML report about a table model."""

from netlet.report.html_report import write_report

__all__ = ["write_report"]
