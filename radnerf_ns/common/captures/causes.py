"""Why a file could not be read, in words for someone who has it open in an editor."""

from json import JSONDecodeError

from radnerf_ns.common.captures.values import NOT_UTF8, quoted

_BY_JSON_MESSAGE = {
    "Unterminated string": "a quotation mark is not closed, so the file may be cut short",
    "Invalid control": "a quotation mark is not closed, or there is a tab inside quotes",
    "Invalid \\": "a backslash must be doubled, or written as /",
    "Illegal trailing": "a comma must not come before a closing bracket",
    "Extra data": "more text follows the last closing bracket",
    "Expecting ','": "a comma or a closing bracket is missing",
    "Expecting ':'": "a colon is missing after a name",
    "Expecting property": "a name in double quotes must come here",
}


def cause_of(error: Exception) -> str:
    """The readers raise `ValueError` with their own words, and these are kept."""
    match error:
        case JSONDecodeError():
            return _json_cause(error)
        case UnicodeDecodeError():
            line_number = error.object.count(b"\n", 0, error.start) + 1
            return f"line {line_number}: {NOT_UTF8}"
        case FileNotFoundError():
            return "it is absent"
        case OSError():
            return (error.strerror or str(error)).lower()
        case KeyError():
            return f"{quoted(str(error.args[0]))} is missing"
        case ValueError() | EOFError():
            return str(error)
    return "it holds a value of the wrong kind or size"


def _json_cause(error: JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].rstrip()
    if not after:
        last_line = before.count("\n") + 1
        return f"line {last_line}: it ends early, so it was cut short" if before else "it is empty"
    if after.startswith(("//", "/*", "#")):
        cause = "JSON has no comments"
    elif after[0] in "'\u201c\u201d":
        cause = 'JSON takes only straight double quotes, "'
    elif after[0] in "]}" and before.endswith(","):
        cause = _BY_JSON_MESSAGE["Illegal trailing"]
    else:
        known = (ours for theirs, ours in _BY_JSON_MESSAGE.items() if error.msg.startswith(theirs))
        cause = next(known, f"{quoted(after.split(maxsplit=1)[0])} stands where a value must be")
    return f"line {error.lineno}, column {error.colno}: {cause}"
