"""From a snapshot of a study to tables, tests of significance, figures and a page."""
