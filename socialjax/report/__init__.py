"""Run folders as tables, plots and a page. `show` displays them in a notebook."""

from socialjax.report.notebook import show

__all__ = ["show"]
