"""Text that stands for a variable: the spellings that are expanded, and those that must not pass for a key."""

import os
import re
from typing import Any

from gateway.settings.document import Mistake, Steps

_REFERENCE = re.compile(r"^\s*os\.environ/(.*)|\$\{([^}]*)\}", re.DOTALL)
# Narrow enough that a random key with a $ or a brace in it is not taken for one.
_PLACEHOLDER = re.compile(
    r"""
      \$\{.*\} | \{\{.*\}\} | <%.*%> | \$\(\w+\) | os\.(environ|getenv)
    | [-_]\$[A-Z_][A-Z0-9_]{2,}$
    | ^( \$[A-Z_][A-Z0-9_]* | \$[a-z_][a-z0-9_]* | \$?(?i:env):\w+ | \$\(.*\) | `.*`
       | %\w+% | \#?\{\w+\}\#? | <[\w -]+> | __[A-Z0-9_]+__ )$
    """,
    re.VERBOSE,
)


def is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.search(text.strip()))


def expand(value: Any, steps: Steps, mistakes: list[Mistake]) -> Any:
    """Fills in `os.environ/NAME` and `${NAME}`, and adds to `mistakes` where it cannot."""
    if steps[:1] == ("models",) and steps[2:3] == ("defaults",):  # They may hold prompts.
        return value
    if isinstance(value, dict):
        return {name: expand(each, (*steps, str(name)), mistakes) for name, each in value.items()}
    if isinstance(value, list):
        return [expand(each, (*steps, str(index)), mistakes) for index, each in enumerate(value)]

    def look_up(reference: re.Match[str]) -> str:
        name = (reference[1] or reference[2] or "").strip()
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            mistakes.append(Mistake(steps, "write a variable as ${NAME} or os.environ/NAME, with no default"))
        elif found := os.environ.get(name, "").strip():
            return found
        else:
            # What is not spelt like a variable may be a secret, put where its name belongs.
            variable = f"the variable {name}" if name.isupper() else "the variable that it names"
            mistakes.append(Mistake(steps, f"{variable} is not set, or is empty"))
        return reference[0]

    return _REFERENCE.sub(look_up, value) if isinstance(value, str) else value
