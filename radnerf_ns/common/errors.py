"""The error that users can mend themselves."""


class InputError(SystemExit):
    """Input that cannot be used. The message names the file, the cause and the remedy.

    As a `SystemExit` it ends any stock `ns-*` command with that message, exit status 1 and no traceback.
    """
