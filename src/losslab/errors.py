"""The errors that the command line prints without a traceback."""


class UserError(Exception):
    """A fault that the user can mend. The message names the setting or file, and what would be right."""
