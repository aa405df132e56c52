"""The flags that say which tasks a command works on, and how they are prepared."""

from search.commands.flags import flag, together
from search.models.trees.plugin import DATA_OPTIONS

data_flags = together(*map(flag, ["dataset", *DATA_OPTIONS]))
